//go:build linux

package sudo

import (
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	id := []string{"id", "-u"}
	for line, want := range map[string]options{
		"id -u":                            {command: id},
		"-nEu agent A=b id -u":             {user: "agent", keepAll: true, set: []string{"A=b"}, command: id},
		"--user=agent -gstaff -H -- id -u": {user: "agent", group: "staff", setHome: true, command: id},
		"--preserve-env=A,B -i id -u":      {keep: []string{"A", "B"}, login: true, command: id},
		"./a=b":                            {command: []string{"./a=b"}},
	} {
		if got, err := parse(strings.Fields(line)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v and %v, want %+v", line, got, err, want)
		}
	}
	for _, line := range []string{"-b id", "--edit file", "-u", "--login=yes"} {
		if _, err := parse(strings.Fields(line)); err == nil {
			t.Errorf("%s was not refused", line)
		}
	}
}

func TestShellGetsEachWordWhole(t *testing.T) {
	command := options{command: []string{"printf", "%s|", "a b", "", "é;'*"}}.inShell("sh")
	if got, err := exec.Command(command[0], command[1:]...).Output(); err != nil || string(got) != "a b||é;'*|" {
		t.Errorf("got %q and %v", got, err)
	}
}

func FuzzCommandIsTheLinesEnd(f *testing.F) {
	f.Add("-nEu agent --chdir=/ A=b -- id -u")
	f.Fuzz(func(t *testing.T, line string) {
		words := strings.Split(line, " ")
		if o, err := parse(words); err == nil && !slices.Equal(o.command, words[len(words)-len(o.command):]) {
			t.Fatalf("%q runs %q", words, o.command)
		}
	})
}
