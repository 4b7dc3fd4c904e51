package spec

// DefaultFile is the file that commands read unless they are given another.
const DefaultFile = "outbox.yaml"

// File is the name of the file that the pipeline was read from, or "".
func (p *Pipeline) File() string {
	if p.source == nil {
		return ""
	}
	return p.source.file
}
