package mysql

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"pawl.dev/pawl/internal/store/backend"
)

// The other rules are tried on real servers, in test/store/faults. These would need a cluster.
func TestSeveralPrimariesAreRefused(t *testing.T) {
	const mode = "group_replication_single_primary_mode"
	for _, c := range []struct {
		changed settings
		named   string
	}{
		{settings{"wsrep_on": "ON", "wsrep_provider": "libgalera_smm.so"}, "wsrep_on=ON"},
		{settings{"wsrep_on": "ON", "wsrep_provider": "none"}, ""},
		{settings{"group_replication_group_name": "g", mode: "OFF"}, mode + "=OFF"},
		{settings{"group_replication_group_name": "g", mode: "ON"}, ""},
		{settings{"group_replication_group_name": "", mode: "OFF"}, ""},
	} {
		server := settings{"innodb_flush_log_at_trx_commit": "1", "max_allowed_packet": "16777216"}
		maps.Copy(server, c.changed)
		err := server.check()
		refused := errors.Is(err, backend.ErrUnfit)
		if refused != (c.named != "") || refused && !strings.Contains(err.Error(), c.named) {
			t.Errorf("%v gave %v, want %q", c.changed, err, c.named)
		}
	}
}
