// Package pgtest runs a private PostgreSQL on loopback, for tests and benchmarks.
package pgtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// ErrNotInstalled is Start's error on a machine without the server.
var ErrNotInstalled = errors.New("PostgreSQL is not installed: initdb is neither under /usr/lib/postgresql nor on PATH")

// Server is one cluster. Its methods are not for concurrent use.
type Server struct {
	URL    string // of a superuser, with its password
	BinDir string // has pgbench and psql too

	dir    string
	args   []string
	owner  *syscall.Credential // nil unless we are root, as whom PostgreSQL will not run
	cmd    *exec.Cmd           // nil while stopped
	exited chan struct{}
}

// New starts a server that lasts as long as the test, or skips the test.
func New(t testing.TB, settings ...string) *Server {
	t.Helper()
	if testing.Short() {
		t.Skip("starting PostgreSQL is too slow for -short")
	}
	dir, err := os.MkdirTemp("", "pgtest") // the user postgres cannot enter the parent of t.TempDir
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s, err := Start(dir, settings...)
	if errors.Is(err, ErrNotInstalled) {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	return s
}

// Start makes a cluster in dir and runs it, with settings such as "fsync=off".
// Under root it gives dir to the user postgres, who must be able to reach it:
// os.MkdirTemp("", ...) makes such a folder.
func Start(dir string, settings ...string) (*Server, error) {
	s := &Server{dir: dir}
	var err error
	if s.BinDir, err = findBinDir(); err != nil {
		return nil, err
	}
	if err := s.initialize(); err != nil {
		return nil, fmt.Errorf("make a PostgreSQL cluster in %s: %w", dir, err)
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	s.URL = "postgres://relay:" + password() + "@127.0.0.1:" + port + "/postgres?sslmode=disable"
	s.args = []string{"-D", "data", "-p", port, "-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories="}
	for _, setting := range settings {
		s.args = append(s.args, "-c", setting)
	}
	if err := s.Resume(); err != nil {
		return nil, err
	}
	return s, nil
}

func findBinDir() (string, error) {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		return "", ErrNotInstalled
	}
	return filepath.Dir(initdb), nil
}

func freePort() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	_, port, err := net.SplitHostPort(l.Addr().String())
	return port, errors.Join(err, l.Close())
}

var password = sync.OnceValue(rand.Text)

// emptyCluster is the first cluster of this process as a tar archive, which is
// many times quicker to unpack than initdb is to run.
var emptyCluster struct {
	sync.Mutex
	archive []byte
}

func (s *Server) initialize() error {
	passwordFile := filepath.Join(s.dir, "password")
	if err := errors.Join(os.MkdirAll(s.dir, 0o700), os.WriteFile(passwordFile, []byte(password()), 0o600)); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		u, err := user.Lookup("postgres")
		if err != nil {
			return err
		}
		uid, _ := strconv.Atoi(u.Uid)
		gid, _ := strconv.Atoi(u.Gid)
		s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		if err := errors.Join(os.Chown(s.dir, uid, gid), os.Chown(passwordFile, uid, gid)); err != nil {
			return err
		}
	}
	emptyCluster.Lock()
	defer emptyCluster.Unlock()
	if emptyCluster.archive != nil {
		unpack := exec.Command("tar", "-xpf", "-", "-C", s.dir)
		unpack.Stdin = bytes.NewReader(emptyCluster.archive)
		return unpack.Run()
	}
	out, err := s.command("initdb", "-D", "data", "-U", "relay", "--pwfile=password", "--auth=password",
		"--encoding=UTF8", "--locale=C", "--no-sync").CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb (can the server's user reach the folder?): %w\n%s", err, out)
	}
	emptyCluster.archive, err = exec.Command("tar", "-cf", "-", "-C", s.dir, "data").Output()
	return err
}

func (s *Server) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.BinDir, name), args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

// Resume starts a stopped server on the same port, and waits until it takes connections.
func (s *Server) Resume() error {
	log, err := os.OpenFile(filepath.Join(s.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd, exited := s.command("postgres", s.args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start PostgreSQL: %w", err)
	}
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		conn, err := pgconn.Connect(ctx, s.URL)
		if err == nil {
			return conn.Close(ctx)
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-exited:
		case <-ctx.Done():
		}
		s.Stop()
		return fmt.Errorf("start PostgreSQL: %w\n%s", err, s.Log())
	}
}

// Stop ends the server at once, as pg_ctl stop -m immediate does: the next start is a crash recovery.
func (s *Server) Stop() {
	if s.cmd != nil {
		_ = s.cmd.Process.Signal(syscall.SIGQUIT) // fails only if it has exited
		<-s.exited
		s.cmd = nil
	}
}

// Log returns what the server has logged.
func (s *Server) Log() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	return string(text)
}
