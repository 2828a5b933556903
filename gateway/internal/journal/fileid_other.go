//go:build !linux

package journal

func identify(path string) (fileID, error) { return identifyByInode(path) }
