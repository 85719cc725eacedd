package etcdapi

import (
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
)

// gRPC clears the whole of a buffer before each use, and its own sizes go from 32 KiB straight
// to 1 MiB. The events of a busy watch lie in between. Only an init function may replace the pool.
func init() {
	pool, err := mem.NewBinaryTieredBufferPool(8, 12, 13, 14, 15, 16, 17, 18, 19, 20)
	if err != nil {
		panic(err) // It refuses only a size that no slice can have.
	}
	experimental.SetDefaultBufferPool(pool)
}
