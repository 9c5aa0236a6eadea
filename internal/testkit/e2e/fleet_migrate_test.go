package e2e

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"relay/internal/job"
	"relay/internal/testkit/pgtest"
	"relay/internal/testkit/relaytest"
)

func wantMigrate(t *testing.T, r *relaytest.Relay, code int, text string) {
	t.Helper()
	if got := r.CLI("migrate"); got.Code != code || !strings.Contains(got.Output(), text) {
		t.Fatalf("relay migrate exited %d with %q, want %d and %q", got.Code, got.Output(), code, text)
	}
}

func TestMigrateSurvivesAnInterruptionAndARepeat(t *testing.T) {
	t.Parallel()
	db, up := pgtest.New(t), relaytest.NewUpstream(t, relaytest.Statuses(200, 500, 200))
	route := up.Route("mail", "max_attempts = 1")
	r := relaytest.Start(t, route)
	delivered := r.Submit("mail", "first", "Idempotency-Key: once")
	r.WaitStatus(delivered, job.Delivered)
	dead := r.WaitStatus(r.Submit("mail/path?q=1", "\xff\x00"), job.Dead)
	r.Pause("mail")
	var waiting []string
	for i := range 20 {
		waiting = append(waiting, r.Submit("mail", fmt.Sprint(i), "X-Relay-Order-Key: k"))
	}
	wantMigrate(t, r, 1, "storage.postgres_url")
	config := fleetConfig(db, 30_000, route)
	r.WriteConfig(config)
	wantMigrate(t, r, 1, "in use")
	r.Stop()

	// The database takes the waiting jobs, which go first, and fails on the dead one.
	peer := relaytest.Start(t, config)
	conn, err := pgx.Connect(t.Context(), db.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	alter := func(how string) {
		if _, err := conn.Exec(t.Context(), "ALTER TABLE relay.jobs "+how); err != nil {
			t.Fatal(err)
		}
	}
	alter("ADD CONSTRAINT fault CHECK (status <> 'dlq')")
	wantMigrate(t, r, 1, "stopped after 20 of 21 jobs")
	alter("DROP CONSTRAINT fault")
	wantMigrate(t, r, 0, "Moved 0 waiting jobs and 1 dead job")

	if got := peer.Record(dead.ID.String()); !reflect.DeepEqual(got, dead) {
		t.Errorf("the dead job is now\n%+v, was\n%+v", got, dead)
	}
	if got := peer.Submit("mail", "first", "Idempotency-Key: once"); got != delivered {
		t.Errorf("the key of %s made the job %s", delivered, got)
	}
	if got := peer.Record(waiting[0]).Status; got != job.Queued {
		t.Errorf("the paused route's first job is %s", got)
	}
	peer.Resume("mail")
	wantMigrate(t, r, 0, "Moved 0 waiting jobs and 0 dead jobs")
	peer.WaitStatus(waiting[len(waiting)-1], job.Delivered)
	var arrived []string
	for _, c := range up.Calls()[2:] {
		arrived = append(arrived, c.ID())
	}
	if !slices.Equal(arrived, waiting) {
		t.Errorf("the upstream got %v, want %v", arrived, waiting)
	}
}

func TestMigrateRefusesAFolderThatIsNotThere(t *testing.T) {
	t.Parallel()
	r := relaytest.New(t, fmt.Sprintf("[storage]\npostgres_url = \"postgres://relay@%s/db\"\n", relaytest.FreeAddr(t)))
	r.DataDir += "-mistyped"
	wantMigrate(t, r, 1, "-mistyped")
}

func TestMigrateJoinsFoldersThatHaveTheSameEndpoint(t *testing.T) {
	t.Parallel()
	db, customer := pgtest.New(t, "fsync=off"), relaytest.NewUpstream(t, nil)
	config := fleetConfig(db, 30_000, relaytest.EndpointsTOML)
	folderWith := func(tenant, path string) (r *relaytest.Relay, ids []string) {
		r = relaytest.Start(t, relaytest.EndpointsTOML)
		r.Pause("hooks")
		r.PutEndpoint("hooks/acme", fmt.Sprintf(`{"url":%q,"tenant":%q}`, customer.URL+path, tenant))
		r.PutEndpoint("hooks/only-"+tenant, fmt.Sprintf(`{"url":%q,"tenant":"nobody"}`, customer.URL))
		for range 20 {
			ids = append(ids, r.Publish("hooks", "paid", "hello", "X-Relay-Tenant: "+tenant)["acme"])
		}
		r.Stop()
		r.WriteConfig(config)
		return r, ids
	}
	first, ids := folderWith("acme", "/a")
	wantMigrate(t, first, 0, "Moved 20 waiting jobs")
	second, more := folderWith("acme", "/a")
	wantMigrate(t, second, 0, "hooks/acme, so the folder's is given up, with its secret")

	for conflict, spec := range map[string][2]string{"tenant": {"other", "/a"}, "URL": {"acme", "/b"}} {
		r, _ := folderWith(spec[0], spec[1])
		wantMigrate(t, r, 1, "hooks/acme has another "+conflict)
		wantExit(t, r.CLI("verify"), 0, "20 waiting jobs", "2 endpoints")
	}

	fleet := relaytest.Start(t, config)
	if jobs, endpoints := fleetTotal(fleet, "/api/v1/requests"), fleetTotal(fleet, "/api/v1/endpoints/hooks"); jobs != 40 || endpoints != 2 {
		t.Errorf("the database has %d jobs and %d endpoints, want 40 and 2", jobs, endpoints)
	}
	fleet.Resume("hooks")
	for _, id := range append(ids, more...) {
		fleet.WaitStatus(id, job.Delivered)
	}
}
