package settings

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// The keys for what sandboxes spend.
const (
	UsagePrices       = "usage.prices"
	UsageCurrency     = "usage.currency"
	UsageOTLPEndpoint = "usage.otlpEndpoint"
)

// OTLPHeadersSecret is the stored secret that holds the headers for [UsageOTLPEndpoint].
const OTLPHeadersSecret = "otlp-headers"

func usageDefinitions() []definition {
	return []definition{
		{
			key: UsagePrices, kind: kindJSON, fallback: map[string]any{},
			check: func(value any) (any, error) {
				_, err := readPrices(value)
				return value, err
			},
			description: "What a million tokens of each model cost",
		},
		{key: UsageCurrency, kind: kindString, fallback: "USD", check: checkCurrency, description: "The currency of those prices"},
		{
			key: UsageOTLPEndpoint, kind: kindString, fallback: "", check: checkOTLPEndpoint,
			description: "The OpenTelemetry collector that gets a span for each model request, by OTLP over HTTP",
		},
	}
}

// Prices maps a model's name, or the start of one and a *, to what a million tokens cost.
type Prices map[string]price

type price struct {
	Input      *float64 `json:"input"`
	Output     *float64 `json:"output"`
	CacheRead  *float64 `json:"cache_read"`
	CacheWrite *float64 `json:"cache_write"`
}

// Prices returns the user's prices.
func (s *Settings) Prices() Prices {
	prices, _ := readPrices(valueOf[any](s, UsagePrices)) // it has been checked
	return prices
}

// Cost goes by the exact name, or else the longest pattern. It is nil if there is neither.
func (p Prices) Cost(model string, input, output, cacheRead, cacheWrite int64) *float64 {
	found, ok := p[model]
	for end := len(model); !ok && end >= 0; end-- {
		found, ok = p[model[:end]+"*"]
	}
	if !ok {
		return nil
	}
	of := func(tokens int64, rate *float64) float64 { return float64(tokens) * *cmp.Or(rate, found.Input) }
	return new((of(input, found.Input) + of(output, found.Output) + of(cacheRead, found.CacheRead) + of(cacheWrite, found.CacheWrite)) / 1e6)
}

func readPrices(value any) (prices Prices, err error) {
	const highest = 1e12
	text, _ := json.Marshal(value) // it came from JSON
	decoder := json.NewDecoder(bytes.NewReader(text))
	if decoder.DisallowUnknownFields(); decoder.Decode(&prices) != nil {
		return nil, errors.New(`the value must be like {"my-model-*": {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75}}`)
	}
	for _, model := range slices.Sorted(maps.Keys(prices)) {
		p := prices[model]
		switch {
		case model == "" || strings.Contains(strings.TrimSuffix(model, "*"), "*"):
			return nil, fmt.Errorf("%.80q is not a model's name; a * may stand only at its end", model)
		case p.Input == nil || p.Output == nil:
			return nil, fmt.Errorf("%.80q needs a price for both input and output", model)
		case slices.ContainsFunc([]*float64{p.Input, p.Output, p.CacheRead, p.CacheWrite}, func(rate *float64) bool { return rate != nil && (*rate < 0 || *rate > highest) }):
			return nil, fmt.Errorf("%.80q has a price that is not between 0 and %g", model, highest)
		}
	}
	return prices, nil
}

func checkCurrency(value any) (any, error) {
	text, _ := value.(string)
	if code := strings.ToUpper(text); len(code) == 3 && strings.Trim(code, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == "" {
		return code, nil
	}
	return nil, fmt.Errorf("%.80q is not three letters, such as USD or EUR", text)
}

// checkOTLPEndpoint never quotes the value, which may hold a password.
func checkOTLPEndpoint(value any) (any, error) {
	text, _ := value.(string)
	switch address, err := url.Parse(text); {
	case text == "":
	case err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "":
		return nil, errors.New("the value must be a URL, such as http://localhost:4318")
	case address.User != nil || strings.ContainsAny(text, "?#"):
		return nil, errors.New("the URL may have no password or query; store headers with: sbx secret set " + OTLPHeadersSecret)
	}
	return text, nil
}
