package main

import (
	"bytes"
	"fmt"
	"html"
	"time"
)

// The chart has no background. Its colours are mid-tones, which show on white and on near black.
const (
	textColour  = "#787f88"
	pawlColour  = "#2f81f7"
	otherColour = "#8c959f"

	chartWidth, barsLeft, longestBar            = 720, 220, 440
	titleHeight, rowHeight, barHeight, groupGap = 36, 24, 16, 14
)

// barChart draws the time of each phase, with a bar for each subject, all on one scale.
func barChart(title string, results []result) []byte {
	var longest time.Duration
	for _, r := range results {
		for _, p := range r.phases {
			longest = max(longest, p.took)
		}
	}
	var bars bytes.Buffer
	y := titleHeight
	for i, first := range results[0].phases {
		fmt.Fprintf(&bars, `<text y="%d" font-weight="bold">%s</text>`+"\n", y+barHeight-3, first.verb)
		for _, r := range results {
			colour := otherColour
			if r.title == pawlTitle || r.title == helmReleasesTitle {
				colour = pawlColour
			}
			took, baseline := r.phases[i].took, y+barHeight-3
			width := max(1, int(longestBar*took/longest))
			fmt.Fprintf(&bars, `<text x="%d" y="%d" text-anchor="end">%s</text>`,
				barsLeft-8, baseline, html.EscapeString(r.title))
			fmt.Fprintf(&bars, `<rect x="%d" y="%d" width="%d" height="%d" rx="2" fill="%s"/>`,
				barsLeft, y, width, barHeight, colour)
			fmt.Fprintf(&bars, `<text x="%d" y="%d">%s</text>`+"\n", barsLeft+width+6, baseline, duration(took))
			y += rowHeight
		}
		y += groupGap
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d"`+
		` role="img" font-family="sans-serif" font-size="14" fill="%s">
<title>%s</title>
<text y="16" font-size="16" font-weight="bold">%[4]s</text>
%s</svg>
`, chartWidth, y-groupGap, textColour, html.EscapeString(title), &bars)
}
