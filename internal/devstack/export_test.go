package devstack

// These let a test lay the worker's image out on disk.

func (j *Java) Jars() string   { return j.jars }
func (j *Java) Binary() string { return j.binary }
