// Package yarnpb holds the messages of the newest release's client protocol as Go types.
// `make schemas` generates them from the embedded schema.
package yarnpb
