package secret

// Known returns the values that are in memory, stored or fetched, for keeping
// them out of a log. With read it first reads the stored ones that are not, which
// may wait for a keyring. It runs no source. complete says that no stored value is lacking.
func (s *Store) Known(read bool) (values []string, complete bool) {
	values = s.fetched.Values()
	x, err := s.index.Current()
	if err != nil {
		return values, false
	}
	complete = true
	for _, entry := range x.Secrets {
		if entry.Source != "" {
			continue
		}
		if read && complete { // one refusal is enough
			_, _ = s.read(entry.Slot, x.Home)
		}
		value, _ := s.values.Load(entry.Slot)
		text, found := value.(string)
		if complete = complete && found; found {
			values = append(values, text)
		}
	}
	return values, complete
}
