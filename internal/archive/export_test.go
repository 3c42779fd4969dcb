package archive

// KnownID is the id that the archive remembers, without asking the store.
func (a *Archive) KnownID() string { return a.memory.identity().ID }
