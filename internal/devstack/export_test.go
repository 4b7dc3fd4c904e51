package devstack

// Jars lets a test lay the worker's image out on disk.
func (j *Java) Jars() string { return j.jars }
