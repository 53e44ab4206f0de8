package signature

func WithTUFRoot(s Service, root []byte) Service {
	s.tufRoot = root
	return s
}
