package plaintext

import (
	"os/exec"
	"strings"
	"testing"
)

func TestControlCharactersAreShownNotObeyed(t *testing.T) {
	input := "é\x1b[2J\u009b\u202e\ta\rb\nc"
	if got, want := Line(input), `é\x1b[2J\u009b\u202e\ta\rb\nc`; got != want {
		t.Errorf("Line = %s, want %s", got, want)
	}
	if got, want := Block(input), `é\x1b[2J\u009b\u202e`+"\ta"+`\rb`+"\nc"; got != want {
		t.Errorf("Block = %q, want %q", got, want)
	}
}

func TestShellWordsSurviveAShell(t *testing.T) {
	words := []string{"plain", "", "two words", "it's", "$HOME", "**.example.test", "a\nb", "~"}
	out, err := exec.Command("sh", "-c", `printf '%s\0' `+ShellWords(words...)).Output()
	if want := strings.Join(words, "\x00") + "\x00"; err != nil || string(out) != want {
		t.Fatalf("got %q, %v", out, err)
	}
}
