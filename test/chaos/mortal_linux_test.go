package chaos

import "syscall"

// mortal ends a child with the test, also when that is killed or times out.
func mortal() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
