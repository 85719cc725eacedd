package postgres

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

// roomBeside is ample for an array's header, and for the small parameters that follow it.
const roomBeside = 256

// presizeArrays makes a connection size its buffer once for an array of values.
// pgx grows it value by value, and so allocates and copies a batch about five times.
func presizeArrays(types *pgtype.Map) {
	array, _ := types.TypeForOID(pgtype.ByteaArrayOID)
	types.RegisterType(&pgtype.Type{Name: array.Name, OID: array.OID, Codec: presizingCodec{array.Codec}})
}

type presizingCodec struct{ pgtype.Codec }

func (c presizingCodec) PlanEncode(types *pgtype.Map, oid uint32, format int16, value any) pgtype.EncodePlan {
	if _, ours := value.([][]byte); ours {
		return presizingPlan{c.Codec.PlanEncode(types, oid, format, pgtype.FlatArray[[]byte]{})}
	}
	return c.Codec.PlanEncode(types, oid, format, value)
}

type presizingPlan struct{ pgtype.EncodePlan }

func (p presizingPlan) Encode(value any, buffer []byte) ([]byte, error) {
	values, size := value.([][]byte), roomBeside
	for _, value := range values {
		size += 4 + len(value) // Each follows its length.
	}
	return p.EncodePlan.Encode(pgtype.FlatArray[[]byte](values), slices.Grow(buffer, size))
}
