package protocol

import (
	"fmt"
	"slices"
	"strings"
)

// Accounts are the users and groups that a sandbox has besides the agent. One
// whose name the image already has keeps its number.
type Accounts struct {
	Users  []Account `json:"users,omitempty"`
	Groups []Account `json:"groups,omitempty"`
	// RunAs is the user of a process that names none. It shares the agent's home and group.
	RunAs string `json:"run_as,omitempty"`
}

// Account is a user or a group.
type Account struct {
	Name string `json:"name"`
	// ID is its number. 0 chooses a free one.
	ID int `json:"id,omitempty"`
	// Groups are those that a user joins.
	Groups []string `json:"groups,omitempty"`
}

// Check refuses what could not be a line of /etc/passwd or /etc/group.
func (a Accounts) Check() error {
	const most, longest, highest = 64, 32, 1<<31 - 1
	if len(a.Users) > most || len(a.Groups) > most {
		return fmt.Errorf("a sandbox may have %d users and %[1]d groups of its own", most)
	}
	var names []string
	if a.RunAs != "" {
		names = append(names, a.RunAs)
	}
	for _, account := range slices.Concat(a.Users, a.Groups) {
		if account.ID < 0 || account.ID > highest || len(account.Groups) > most {
			return fmt.Errorf("the number or the groups of %.40q are out of range", account.Name)
		}
		names = append(append(names, account.Name), account.Groups...)
	}
	for _, name := range names {
		if name == "" || len(name) > longest || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" || name[0] < '_' {
			return fmt.Errorf("%.40q cannot be the name of a user or group", name)
		}
	}
	return nil
}
