package sqlite

import "golang.org/x/sys/unix"

// stat does not ask for the file's times. Once someone has, Linux gives the next write
// a time of its own, and so the next commit would have to write the inode to disk too.
func stat(path string) (fileStatus, error) {
	const wanted = unix.STATX_INO | unix.STATX_SIZE
	var found unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, path, 0, wanted, &found); err != nil || found.Mask&wanted != wanted {
		return statWithTimes(path) // Old kernels and some sandboxes have no statx.
	}
	return fileStatus{fileID{unix.Mkdev(found.Dev_major, found.Dev_minor), found.Ino}, int64(found.Size)}, nil
}
