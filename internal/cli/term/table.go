package term

import (
	"io"
	"strings"
	"unicode/utf8"
)

const columnGap = 3

// Cell is one entry of a table. Its text may be untrusted.
type Cell struct {
	Text  string
	Color Color
}

// Cells makes a row with no colour.
func Cells(texts ...string) []Cell {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	return cells
}

// Table aligns columns by what is seen; a tabwriter would count the colour codes too.
// It remembers their widths from one Flush to the next, so that a stream of rows stays aligned.
type Table struct {
	// Indent begins each row.
	Indent string

	out    io.Writer
	style  Style
	rows   [][]Cell
	widths []int
}

// NewTable returns an empty table.
func NewTable(out io.Writer, style Style) *Table { return &Table{out: out, style: style} }

// Header adds a row of headings.
func (t *Table) Header(headings ...string) {
	cells := Cells(headings...)
	for i := range cells {
		cells[i].Color = Bold
	}
	t.Row(cells...)
}

// Row adds a row.
func (t *Table) Row(cells ...Cell) {
	row := make([]Cell, len(cells))
	for i, cell := range cells {
		row[i] = Cell{Line(cell.Text), cell.Color}
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], utf8.RuneCountInString(row[i].Text))
	}
	t.rows = append(t.rows, row)
}

// Flush prints the rows that have been added since the last Flush.
func (t *Table) Flush() error {
	var text strings.Builder
	for _, row := range t.rows {
		line := t.Indent
		for i, cell := range row {
			padding := t.widths[i] - utf8.RuneCountInString(cell.Text) + columnGap
			line += t.style.Paint(cell.Color, cell.Text) + strings.Repeat(" ", padding)
		}
		text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	t.rows = nil
	_, err := io.WriteString(t.out, text.String())
	return err
}
