// Package simulation owns the seeded test of the guarantee. It runs the real
// engine on a model disk and against a model MQTT peer, crashes it at the
// boundaries of writes, syncs, acknowledgements and calls, and throws away what
// was not synced. All of it is test code, for Linux.
//
//	go test ./internal/testing/simulation -crashes 10000 -timeout 1h -v
//	go test ./internal/testing/simulation -seed 17 -repeat 20
//
// A seed fixes the config, the boundary and kind of each crash, and the dice.
// It does not fix how goroutines interleave, so a failure may take several
// repeats to come back.
package simulation
