package main

import (
	"errors"
	"fmt"

	"github.com/sbx/sbx/policy"
)

func measurePolicy(b *bench) error {
	many, manyErr := decisions(10_000, b.shrunk(100_000))
	few, fewErr := decisions(10, b.shrunk(100_000))
	if err := errors.Join(manyErr, fewErr); err != nil {
		return err
	}
	return b.compare(comparison{
		work: "A policy decision with 10,000 rules", ours: many, peerName: "10 rules", peer: few,
		unit: "ns", warmUp: 1, rounds: 15, atMost: 2,
	})
}

// decisions samples the nanoseconds of a decision. The targets are spread over
// the rules, and one in four matches none.
func decisions(ruleCount, repeats int) (sample, error) {
	forms := []struct{ pattern, host string }{
		{"host%05d.example.test", "host%05d.example.test"},
		{"**.zone%05d.test", "a.b.zone%05d.test"},
		{"api*.team%05d.test:443", "api2.team%05d.test"},
	}
	rules := make([]policy.Rule, ruleCount)
	for i := range rules {
		rules[i] = policy.Rule{
			ID: fmt.Sprint(i), Source: policy.SourceLocal, Effect: []policy.Effect{policy.Deny, policy.Allow}[i%2],
			Resources: []string{fmt.Sprintf(forms[i%len(forms)].pattern, i)},
		}
	}
	compiled, err := policy.Compile(rules)
	if err != nil {
		return nil, err
	}
	type question struct {
		target policy.Target
		ruleID string
	}
	questions := make([]question, 1000)
	for n := range questions {
		const stride = 7919 // a prime
		i := (n - n/4) * stride % ruleCount
		questions[n] = question{policy.Target{Host: fmt.Sprintf(forms[i%len(forms)].host, i), Port: 443}, rules[i].ID}
		if n%4 == 3 {
			questions[n] = question{target: policy.Target{Host: fmt.Sprintf("other%05d.example.test", i), Port: 443}}
		}
	}
	return func() (float64, error) {
		elapsed, err := milliseconds(func() error {
			for n := range repeats {
				q, decidedBy := &questions[n%len(questions)], ""
				if rule := compiled.Decide(q.target).Rule; rule != nil {
					decidedBy = rule.ID
				}
				if decidedBy != q.ruleID {
					return fmt.Errorf("rule %q decided on %s, not rule %q", decidedBy, q.target, q.ruleID)
				}
			}
			return nil
		})
		return elapsed * 1e6 / float64(repeats), err
	}, nil
}
