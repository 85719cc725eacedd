//go:build !linux

package sqlite

func stat(path string) (fileStatus, error) { return statWithTimes(path) }
