// Package socket moves small messages over TCP without telling Go's scheduler of each system call.
//
// The scheduler takes any system call for one that may block. It wakes its monitor thread to watch it, and hands the
// processor to another thread if the call lasts 20 µs, as a send that wakes its receiver often does. Go's sockets
// never block, so most of that work is in vain. Waiting, deadlines and Close stay with the net package.
//
// BenchmarkEcho shows the gain by itself, and docs/performance.md what it means for the gateway.
package socket
