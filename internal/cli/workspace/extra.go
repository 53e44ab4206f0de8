package workspace

// ParseExtra resolves one argument as [Parse] does any but the first.
func ParseExtra(argument string) (Workspace, error) {
	mount, err := split(argument)
	if err != nil {
		return Workspace{}, err
	}
	return resolve(mount, false)
}
