package local

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"relay/internal/job"
	"relay/internal/store"
	"relay/internal/store/codec"
	"relay/internal/store/crypt"
	"relay/wal"
)

// A response record is a head and then the body in pieces, each a field that is
// encrypted by itself. So a reader needs memory for one piece only.
const (
	pieceSize = 32 << 10
	// responsePrefix is the size of the kind, the sequence number, the id, and whether it is sealed.
	responsePrefix = 1 + 8 + 16 + 1
)

// pieceOwner ties an encrypted piece to its job and its position.
func pieceOwner(id job.ID, n uint32) []byte { return binary.BigEndian.AppendUint32(id[:], n) }

// encodeResponse makes a response record. Its sequence number, that of its job's record, is left to setSeq.
func encodeResponse(id job.ID, response *job.Response, keys *crypt.Keyring) wal.Record {
	head := codec.AppendBool(codec.AppendNumber(nil, response.Status), response.Truncated)
	head = codec.AppendField(codec.AppendNumber(head, len(response.Body)), response.Header)
	pieces := slices.AppendSeq([][]byte{head}, slices.Chunk(response.Body, pieceSize))

	r := wal.NewRecord(responsePrefix + len(head) + len(response.Body) + len(pieces)*(binary.MaxVarintLen32+crypt.Overhead))
	r = binary.LittleEndian.AppendUint64(append(r, kindResponse), 0)
	r = codec.AppendBool(append(r, id[:]...), keys != nil)
	for n, piece := range pieces {
		if keys == nil {
			r = codec.AppendField(r, piece)
		} else {
			r = keys.Seal(binary.AppendUvarint(r, uint64(len(piece)+crypt.Overhead)), piece, pieceOwner(id, uint32(n)))
		}
	}
	return r
}

// responseBody reads the pieces of a response record.
type responseBody struct {
	io.Closer
	from   *bufio.Reader
	keys   *crypt.Keyring
	rec    record
	pieces uint32 // read so far
	left   int64  // of the body, in the pieces not yet read

	stored, plain, unread []byte
}

// openResponse reads the head of the response record in payload, which it takes over.
func openResponse(payload io.ReadCloser, keys *crypt.Keyring) (_ *store.ResponseStream, err error) {
	defer func() {
		if err != nil {
			payload.Close()
		}
	}()
	b := &responseBody{Closer: payload, from: bufio.NewReaderSize(payload, 16), keys: keys}
	prefix := make([]byte, responsePrefix)
	if _, err := io.ReadFull(b.from, prefix); err != nil {
		return nil, err
	}
	if err := b.rec.decode(prefix); err != nil {
		return nil, err
	}
	head, err := b.nextPiece()
	r := codec.Reader{Rest: head}
	response := &store.ResponseStream{Status: int(r.Number()), Truncated: r.Byte() != 0, Size: r.Number(), Header: slices.Clone(r.Field()), Body: b}
	b.left = response.Size
	return response, cmp.Or(err, r.Finish())
}

func (b *responseBody) nextPiece() ([]byte, error) {
	size, err := binary.ReadUvarint(b.from)
	if err == nil {
		b.stored = slices.Grow(b.stored[:0], int(size))[:size]
		_, err = io.ReadFull(b.from, b.stored)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	b.pieces++
	if err != nil || !b.rec.sealed {
		return b.stored, err
	}
	b.plain, err = b.keys.Open(b.plain[:0], b.stored, pieceOwner(b.rec.id, b.pieces-1))
	return b.plain, err
}

func (b *responseBody) Read(dst []byte) (int, error) {
	if len(b.unread) == 0 {
		if b.left <= 0 {
			return 0, io.EOF
		}
		piece, err := b.nextPiece()
		if err != nil {
			return 0, unavailable(err)
		}
		b.unread, b.left = piece, b.left-int64(len(piece))
	}
	n := copy(dst, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

// readWhole reads a response that has just been opened into memory, and closes it.
func readWhole(r *store.ResponseStream, err error) (*job.Response, error) {
	if err != nil {
		return nil, err
	}
	defer r.Body.Close()
	body := make([]byte, r.Size)
	_, err = io.ReadFull(r.Body, body)
	return &job.Response{Status: r.Status, Header: r.Header, Body: body, Truncated: r.Truncated}, err
}

func decodeResponse(payload []byte, keys *crypt.Keyring) (*job.Response, error) {
	return readWhole(openResponse(io.NopCloser(bytes.NewReader(payload)), keys))
}

// Response implements store.Catalog.
func (s *Store) Response(_ context.Context, id job.ID) (*store.ResponseStream, error) {
	for {
		e, ok := s.visibleEntry(id)
		if !ok || e.Area() == inQueue || e.Addition.Size == 0 {
			return nil, job.ErrNotKept
		}
		payload, err := s.logs[e.Area()].openPayload(e.Addition)
		if err == nil {
			response, err := openResponse(payload, s.Keys)
			return response, unavailable(err)
		}
		if err := s.afterFailedJobRead(e.Area(), id, e.Addition, err); err != nil {
			return nil, unavailable(err)
		}
	}
}

// openPayload streams a record. A small one is read at once, which spares a search a file for each.
func (l *journal) openPayload(at wal.Pos) (io.ReadCloser, error) {
	if at.Size > pieceSize {
		return l.Stream(at)
	}
	payload, err := l.Read(at)
	return io.NopCloser(bytes.NewReader(payload)), err
}
