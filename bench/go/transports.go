//go:build linux

// Small programs on sockets, pipes and files.

package main

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const frameSize = 16

type frame struct{ stream, value int64 }

func (f frame) appendTo(b []byte) []byte {
	b = binary.LittleEndian.AppendUint64(b, uint64(f.stream))
	return binary.LittleEndian.AppendUint64(b, uint64(f.value))
}

// readFrames passes on the next count frames.
func readFrames(c net.Conn, count int, handle func(frame)) {
	in := bufio.NewReaderSize(c, 4096)
	b := make([]byte, frameSize)
	for range count {
		must(io.ReadFull(in, b))
		handle(frame{int64(binary.LittleEndian.Uint64(b)), int64(binary.LittleEndian.Uint64(b[8:]))})
	}
}

// writeFrames writes whatever is queued with one call, until the queue is closed.
func writeFrames(c net.Conn, queue <-chan frame) {
	var b []byte
	for f := range queue {
		b = f.appendTo(b[:0])
		for range len(queue) {
			b = (<-queue).appendTo(b)
		}
		must(c.Write(b))
	}
}

// serveFrames answers each frame in a goroutine, which writes under a lock.
func serveFrames(c net.Conn, count int) {
	var writing sync.Mutex
	var handlers sync.WaitGroup
	b := make([]byte, frameSize)
	readFrames(c, count, func(f frame) {
		handlers.Go(func() {
			answer := frame{f.stream, crunch(int(f.value), 20)}
			writing.Lock()
			defer writing.Unlock()
			must(c.Write(answer.appendTo(b[:0])))
		})
	})
	handlers.Wait()
}

// mux has 4 TCP connections carry 32 streams each, of n calls. The client's end has a writer
// that coalesces frames and a reader that routes answers; the server has a goroutine for each call.
func mux(n int) result {
	const conns, streams = 4, 32
	start := time.Now()
	total := sumOver(conns, func(int) int64 {
		ln := must(net.Listen("tcp4", "127.0.0.1:0"))
		defer ln.Close()
		client := must(net.Dial("tcp4", ln.Addr().String()))
		defer client.Close()
		server := must(ln.Accept())
		defer server.Close()
		queue := make(chan frame, streams)
		var answers [streams]chan int64
		for i := range answers {
			answers[i] = make(chan int64, 1)
		}
		var loops sync.WaitGroup
		defer loops.Wait()
		defer close(queue)
		loops.Go(func() { serveFrames(server, streams*n) })
		loops.Go(func() { writeFrames(client, queue) })
		loops.Go(func() { readFrames(client, streams*n, func(f frame) { answers[f.stream] <- f.value }) })
		return sumOver(streams, func(stream int) (sum int64) {
			for i := range n {
				queue <- frame{int64(stream), int64(stream*n + i)}
				sum += <-answers[stream]
			}
			return sum
		})
	})
	return nsPer(time.Since(start), conns*streams*n, total)
}

const chunkSize = 512

// exportFile returns the file's size plus the first byte of each chunk.
func exportFile(path string) int64 {
	sum := must(os.Stat(path)).Size()
	r, w, err := os.Pipe()
	check(err)
	defer r.Close()
	go func() {
		defer w.Close()
		file := must(os.Open(path))
		defer file.Close()
		eachChunk(file, func(chunk []byte) { must(w.Write(chunk)) })
	}()
	eachChunk(r, func(chunk []byte) { sum += int64(chunk[0]) })
	return sum
}

func eachChunk(from *os.File, use func([]byte)) {
	chunk := make([]byte, chunkSize)
	for {
		_, err := io.ReadFull(from, chunk)
		if err == io.EOF {
			return
		}
		check(err)
		use(chunk)
	}
}

// export uploads n small cached files, 16 at a time. Each is looked up, then streamed
// through a pipe of its own from one goroutine to another. Writing the files is not timed.
func export(n int) result {
	var paths [8]string
	dir := must(os.MkdirTemp("/tmp", "export"))
	defer os.RemoveAll(dir)
	var content [len(paths) * chunkSize]byte
	for i := range paths {
		paths[i] = filepath.Join(dir, strconv.Itoa(i))
		content[i*chunkSize] = byte(i + 1)
		check(os.WriteFile(paths[i], content[:(i+1)*chunkSize], 0o600))
	}
	var sum atomic.Int64
	start := time.Now()
	check(forEach(n, 16, func(i int) error {
		sum.Add(exportFile(paths[pick(i, len(paths))]))
		return nil
	}))
	return nsPer(time.Since(start), n, sum.Load())
}
