package starter

import (
	"os"
	"testing"
)

func TestSchemaIsThePublishedOne(t *testing.T) {
	published, err := os.ReadFile("../../../schemas/kit-v2.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	if Schema() != string(published) {
		t.Error("the embedded schema is out of date; run: go generate ./internal/cli/starter")
	}
}
