// Package yarnpb holds the messages of the newest release's protocols, for clients and for AMs, as Go types.
// `make schemas` generates them from the embedded schema. Like package schemas, it is no API.
package yarnpb
