package settings

import (
	"strings"
	"testing"
)

func TestPricesGoByTheLongestMatch(t *testing.T) {
	s, err := parse("settings.json", []byte(`{"version": 1, "settings": {"usage.prices": {
		"a*": {"input": 1, "output": 2}, "ab*": {"input": 1, "output": 2, "cache_read": 0, "cache_write": 4}, "abc": {"input": 0, "output": 0}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	for model, want := range map[string]float64{"a": 5, "ax": 5, "abcd": 7, "abc": 0, "b": -1} {
		if got := s.Prices().Cost(model, 1e6, 1e6, 1e6, 1e6); (got == nil) != (want < 0) || got != nil && *got != want {
			t.Errorf("%s costs %v, want %v", model, got, want)
		}
	}
}

func TestBadUsageSettingsAreRefused(t *testing.T) {
	for key, values := range map[string][]string{
		UsagePrices:       {`[]`, `{"m": 3}`, `{"m": {"input": 1}}`, `{"m": {"input": -1, "output": 1}}`, `{"*m": {"input": 1, "output": 1}}`, `{"m": {"input": 1, "output": 1, "cached": 1}}`},
		UsageCurrency:     {"", "$", "U$D"},
		UsageOTLPEndpoint: {"localhost:4318", "https://u:hunter2@c.test", "https://c.test/?key=hunter2"},
	} {
		d, _ := define(key)
		for _, value := range values {
			if _, err := d.checked(d.fromText(value)); err == nil || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s = %s: %v", key, value, err)
			}
		}
	}
}
