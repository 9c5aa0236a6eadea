package postgres

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"relay/internal/job"
	"relay/internal/store"
	"relay/internal/store/crypt"
)

// pieceBytes is how much of a response one read fetches. An encrypted body is sealed
// in pieces of this size, so it is part of the stored format.
const pieceBytes = 256 << 10

func pieceName(n, size int64) string {
	return "piece " + strconv.FormatInt(n, 10) + " of " + strconv.FormatInt(size, 10) + " bytes"
}

// encodeResponse also returns what the response counts against the quotas.
func (c coder) encodeResponse(id string, r *job.Response) (responseRow, int) {
	header, body, size := c.box(r.Header, id, "response"), r.Body, int64(len(r.Body))
	if c.keys != nil {
		body = make([]byte, 0, len(body)+(len(body)/pieceBytes+1)*crypt.Overhead)
		var n int64
		for piece := range slices.Chunk(r.Body, pieceBytes) {
			body, n = c.keys.Seal(body, piece, owner(id, pieceName(n, size))), n+1
		}
	}
	return responseRow{ID: id, Size: size, Status: int32(r.Status), Truncated: r.Truncated, Header: header, Body: body}, len(header) + len(r.Body)
}

// Response implements store.Catalog. The stream holds no connection between reads, and outlasts ctx.
func (s *Store) Response(ctx context.Context, id job.ID) (*store.ResponseStream, error) {
	stream, _, err := s.openResponse(ctx, id.String(), false)
	return stream, err
}

func (s *Store) openResponse(ctx context.Context, id string, evenIfHidden bool) (stream *store.ResponseStream, serial int64, err error) {
	err = s.each(ctx, s.work, "read a response", func(r pgx.CollectableRow) (err error) {
		var header []byte
		stream = new(store.ResponseStream)
		if err := r.Scan(&serial, &stream.Size, &stream.Status, &stream.Truncated, &header); err != nil {
			return err
		}
		stream.Body = io.NopCloser(&responseReader{s: s, id: id, serial: serial, size: stream.Size, isSealed: isSealed(header)})
		stream.Header, err = s.unbox(header, id, "response")
		return err
	}, `SELECT serial, size, status, truncated, header FROM responses
		WHERE id = $1 AND ($2 OR (SELECT `+showsResponse+` FROM jobs j WHERE id = $1))`, id, evenIfHidden)
	switch {
	case err != nil:
		return nil, 0, err
	case stream == nil:
		return nil, 0, job.ErrNotKept
	}
	return stream, serial, nil
}

type responseReader struct {
	s            *Store
	id           string
	serial, size int64
	isSealed     bool
	prefetched   []byte // the first piece as it is stored, if it came with another query

	pieces int64 // fetched so far
	unread []byte
}

func (r *responseReader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		if r.pieces*pieceBytes >= r.size {
			return 0, io.EOF
		}
		piece, err := r.fetch()
		if err != nil {
			return 0, err
		}
		r.unread, r.pieces = piece, r.pieces+1
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *responseReader) fetch() ([]byte, error) {
	stride := int64(pieceBytes)
	if r.isSealed {
		stride += crypt.Overhead
	}
	piece := r.prefetched[:min(int64(len(r.prefetched)), stride)]
	r.prefetched = nil
	if len(piece) == 0 {
		found, err := collect(r.s.life, r.s, r.s.work, "read a response", pgx.RowTo[[]byte],
			`SELECT substring(body FROM $3::integer FOR $4::integer) FROM responses WHERE id = $1 AND serial = $2`,
			r.id, r.serial, r.pieces*stride+1, stride)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 || len(found[0]) == 0 {
			return nil, fmt.Errorf("%w: it went while it was being read", job.ErrNotKept)
		}
		piece = found[0]
	}
	if r.isSealed {
		return r.s.open(piece, r.id, pieceName(r.pieces, r.size))
	}
	return piece, nil
}
