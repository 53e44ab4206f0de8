package settings

import "slices"

// Keys lists the settings that have an effect, and reads no file.
func Keys() (keys []string) {
	for _, d := range definitions() {
		if !d.inert && !d.isFamily() {
			keys = append(keys, d.key)
		}
	}
	slices.Sort(keys)
	return keys
}
