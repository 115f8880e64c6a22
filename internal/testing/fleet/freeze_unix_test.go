//go:build unix

package fleet_test

import "syscall"

// freeze stops a node as a paused machine would be, with its sockets left open.
func (f *fleet) freeze(node string) (wake func()) {
	f.nodes[node].Signal(syscall.SIGSTOP)
	return func() { f.nodes[node].Signal(syscall.SIGCONT) }
}
