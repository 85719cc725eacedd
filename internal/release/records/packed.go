package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

const (
	// packedFormat is the version of a stored text that holds another, compressed. A Pawl that knows only version 1 sees a newer one.
	packedFormat = 2
	// maxPlainBytes is the size up to which a text stays readable by eye.
	maxPlainBytes = 32 << 10
	// maxUnpackedBytes is the most that Unmarshal takes out of a text, which a tenant may have written.
	maxUnpackedBytes = 16 << 20
	// maxStructs and maxValues bound what that is decoded into, since "{}," may take hundreds of bytes.
	maxStructs, maxValues = 50_000, 500_000
)

type packed struct {
	Format int    `json:"format"`
	Data   string `json:"packed"`
}

// Marshal returns the JSON of plain values, compressed if it is long, since an object has only 256 KiB for all its annotations.
func Marshal(value any) string {
	text, _ := json.Marshal(value) // Plain values cannot fail, nor can a write to memory.
	if len(text) > maxPlainBytes {
		data, _ := packFast(text)
		text, _ = json.Marshal(packed{packedFormat, string(data)})
	}
	return string(text)
}

// Unmarshal reads what Marshal has written.
func Unmarshal(text string, into any) error {
	plain := []byte(text)
	if strings.HasPrefix(text, fmt.Sprintf(`{"format":%d,"packed":`, packedFormat)) {
		var outer packed
		err := json.Unmarshal(plain, &outer)
		if err == nil {
			plain, err = unpack([]byte(outer.Data), maxUnpackedBytes)
		}
		if err != nil {
			return err
		}
		if bytes.Count(plain, []byte("{")) > maxStructs || bytes.Count(plain, []byte(",")) > maxValues {
			return errors.New("it holds more than any release has")
		}
	}
	return json.Unmarshal(plain, into)
}

// Fitting returns the start of a list, as far as Marshal can put it in so many bytes.
func Fitting[T any](list []T, room int) []T {
	for {
		size := len(Marshal(list))
		if size <= room || len(list) == 0 {
			return list
		}
		list = list[:len(list)*room/size*9/10]
	}
}
