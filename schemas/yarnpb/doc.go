// Package yarnpb holds the messages of the newest release's client protocol as Go types.
// `make schemas` generates them from the embedded schema. Like package schemas, it is no API.
package yarnpb
