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

// Prunes reports whether old rows are to be deleted unattended. From a mapped table, the file must ask for that.
func (p *Pipeline) Prunes() bool {
	return p.OwnsTable() || p.source != nil && p.source.has("database", "retention")
}
