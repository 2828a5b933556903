//go:build !linux

package journal

import bolt "go.etcd.io/bbolt"

func releasePages(*bolt.Tx) {}
