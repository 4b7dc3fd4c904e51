//go:build !linux

package chaos

import "syscall"

// mortal can do nothing here: the children of a test that is killed stay, unless its process group was signalled.
func mortal() *syscall.SysProcAttr { return nil }
