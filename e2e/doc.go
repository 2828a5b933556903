// Package e2e tests the built binary against real Hadoop on loopback, and against a fake ResourceManager
// for faults. docs/testing.md says how to run each part.
package e2e
