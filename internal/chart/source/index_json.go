package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// jsonIndex walks a JSON index, and decodes one entry at a time. For an index of 62 MB it peaks at 12 MB,
// where one call of Decode holds 80 MB.
type jsonIndex struct {
	*json.Decoder
	// input is given a new allowance at each step, which bounds the decoder's buffer.
	input     *boundedReader
	allowance int64
}

func (x *index) readJSON(text io.Reader, limits indexLimits) error {
	input := &boundedReader{source: text, excess: errIndivisible}
	j := jsonIndex{Decoder: json.NewDecoder(input), input: input, allowance: int64(limits.whole)}
	err := j.eachMember(func(key string) error {
		// As in Helm, the case of a key does not count, and a chart that is listed twice has the later list.
		if strings.EqualFold(key, "entries") {
			return j.eachMember(func(chart string) error { return j.readVersions(x, chart) })
		}
		x.hasAPIVersion = x.hasAPIVersion || strings.EqualFold(key, "apiVersion")
		return j.Decode(new(json.RawMessage))
	})
	if _, ok := errors.AsType[*json.SyntaxError](err); ok || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return &syntaxError{fmt.Sprintf("not valid JSON near byte %d, and too large for YAML in flow style", j.InputOffset())}
	}
	return err
}

func (j jsonIndex) readVersions(x *index, chart string) error {
	delete(x.charts, chart)
	return j.each('[', func() error {
		var listed listedVersion
		err := j.Decode(&listed)
		if _, malformed := errors.AsType[*json.UnmarshalTypeError](err); malformed {
			return nil
		}
		if err != nil {
			return err
		}
		return x.add(chart, listed)
	})
}

func (j jsonIndex) eachMember(readValue func(key string) error) error {
	return j.each('{', func() error {
		token, err := j.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		return readValue(key)
	})
}

// each calls read for every element of the next array or object. null has none.
func (j jsonIndex) each(opening json.Delim, read func() error) error {
	j.input.left = j.allowance
	token, err := j.Token()
	if err != nil || token == nil {
		return err
	}
	if token != opening {
		return errNotAnIndex
	}
	for j.More() {
		j.input.left = j.allowance
		if err := read(); err != nil {
			return err
		}
	}
	_, err = j.Token()
	return err
}
