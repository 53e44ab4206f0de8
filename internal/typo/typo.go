// Package typo finds the word that someone meant.
package typo

import "strings"

// Closest returns the candidate that word most likely misspells, or "".
func Closest(word string, candidates []string) string {
	const maxWordBytes = 200
	best, bestDistance := "", min(len(word)/4, 2)+2
	for _, candidate := range candidates {
		if gap := len(word) - len(candidate); len(word) > maxWordBytes || max(gap, -gap) >= bestDistance {
			continue
		}
		if distance := Distance(strings.ToLower(word), strings.ToLower(candidate)); distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// Distance counts the bytes to insert, delete or replace to turn a into b.
func Distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
