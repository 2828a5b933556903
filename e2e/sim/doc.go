// Package sim tests whole gateways in front of fake RMs, through RPC, HTTP and the command line.
//
// Each test runs in this process, on a network in memory and under a simulated clock, so it needs no shortened timeout
// and cannot depend on the speed of the machine. Without -short, those about the journal run again on PostgreSQL.
package sim
