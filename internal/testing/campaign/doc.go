// Package campaign owns the tests that drive the real binary from outside, on
// loopback, under kills and faults. docs/reliability.md has its long forms.
package campaign
