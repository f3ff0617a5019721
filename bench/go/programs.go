//go:build linux

// Small programs, such as a cache, a crawler and a log pipeline.

package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// pick scatters seeds over 0..n-1.
func pick(seed, n int) int { return int(crunch(seed, 3)) % n }

// cache has 64 goroutines make n lookups each in a read-through cache of 16
// read-write-locked shards. The popular keys drift, and each is loaded once.
func cache(n int) result {
	const clients, shards, popular = 64, 16, 1_024
	type entry struct {
		loaded sync.Once
		value  int64
	}
	var locks [shards]sync.RWMutex
	entries := make([]*entry, n+popular)
	get := func(key int) int64 {
		lock := &locks[key%shards]
		lock.RLock()
		e := entries[key]
		lock.RUnlock()
		if e == nil {
			lock.Lock()
			if entries[key] == nil {
				entries[key] = new(entry)
			}
			e = entries[key]
			lock.Unlock()
		}
		e.loaded.Do(func() { e.value = fetch(key) })
		return e.value
	}
	start := time.Now()
	total := sumOver(clients, func(client int) (sum int64) {
		for i := range n {
			sum += get(i + pick(client*n+i, popular))
		}
		return sum
	})
	return nsPer(time.Since(start), clients*n, total)
}

// fetch stands for a call to another service: it lets others run, then answers.
func fetch(key int) int64 {
	runtime.Gosched()
	return crunch(key, 20)
}

// crawl visits n sites of 2,000 pages in turn. Each page has four links and
// gets a goroutine when first seen; a semaphore allows 20 fetches at once.
func crawl(n int) result {
	const pages, links, fetchers = 2_000, 4, 20
	slots := make(chan struct{}, fetchers)
	var sum atomic.Int64
	start := time.Now()
	for site := range n {
		var mu sync.Mutex
		var seen [pages]bool
		var wg sync.WaitGroup
		var follow func(page int)
		follow = func(page int) {
			mu.Lock()
			known := seen[page]
			seen[page] = true
			mu.Unlock()
			if known {
				return
			}
			wg.Go(func() {
				slots <- struct{}{}
				body := fetch(site*pages + page + 1)
				<-slots
				sum.Add(body)
				for link := range links {
					follow(pick(int(body)+link, pages))
				}
			})
		}
		follow(0)
		wg.Wait()
	}
	return nsPer(time.Since(start), n*pages, sum.Load())
}

type task struct {
	key     int
	retried bool
}

// taskQueue is a bounded queue on a mutex and two conditions.
type taskQueue struct {
	mu                sync.Mutex
	notEmpty, notFull sync.Cond
	ring              [256]task
	head, tail        int
	closed            bool
}

func (q *taskQueue) put(t task) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.tail-q.head == len(q.ring) {
		q.notFull.Wait()
	}
	q.ring[q.tail%len(q.ring)] = t
	q.tail++
	q.notEmpty.Signal()
}

func (q *taskQueue) take() (t task, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.head == q.tail && !q.closed {
		q.notEmpty.Wait()
	}
	if q.head == q.tail {
		return t, false
	}
	t = q.ring[q.head%len(q.ring)]
	q.head++
	q.notFull.Signal()
	return t, true
}

func (q *taskQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.notEmpty.Broadcast()
}

// workqueue has 4 watchers queue n tasks each for 16 workers, as a controller
// does. One task in 32 fails once, and is queued again a millisecond later.
func workqueue(n int) result {
	const watchers, workers, failEvery = 4, 16, 32
	var q taskQueue
	q.notEmpty.L, q.notFull.L = &q.mu, &q.mu
	var unfinished sync.WaitGroup
	start := time.Now()
	unfinished.Add(watchers * n)
	go func() {
		sumOver(watchers, func(watcher int) int64 {
			for i := range n {
				q.put(task{key: watcher*n + i})
			}
			return 0
		})
		unfinished.Wait()
		q.close()
	}()
	total := sumOver(workers, func(int) (sum int64) {
		for t, ok := q.take(); ok; t, ok = q.take() {
			if key := t.key; key%failEvery == 0 && !t.retried {
				time.AfterFunc(time.Millisecond, func() { q.put(task{key, true}) })
				continue
			}
			sum += crunch(t.key, 20)
			unfinished.Done()
		}
		return sum
	})
	return nsPer(time.Since(start), watchers*n, total)
}

// gather has 32 handlers serve n requests each. A request has a deadline, and
// fetches from 12 shards, four at a time, stopping at the first error.
func gather(n int) result {
	const handlers, shards = 32, 12
	start := time.Now()
	total := sumOver(handlers, func(int) (sum int64) {
		for request := range n {
			var parts [shards]int64
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			check(forEach(shards, 4, func(i int) error {
				parts[i] = fetch(request*shards + i)
				return ctx.Err()
			}))
			cancel()
			for _, part := range parts {
				sum += part
			}
		}
		return sum
	})
	return nsPer(time.Since(start), handlers*n, total)
}

// forEach calls f(0)..f(n-1) on limit goroutines, until one call fails.
func forEach(n, limit int, f func(i int) error) (first error) {
	var next atomic.Int64
	var failed atomic.Bool
	var wg sync.WaitGroup
	for range limit {
		wg.Go(func() {
			for i := int(next.Add(1)) - 1; i < n && !failed.Load(); i = int(next.Add(1)) - 1 {
				if err := f(i); err != nil && !failed.Swap(true) {
					first = err
				}
			}
		})
	}
	wg.Wait()
	return first
}

// ingest is a log pipeline. One source sends n lines to 8 parsers, which route
// them to 4 batchers, which flush to one sink when full or on a 1 ms tick.
func ingest(n int) result {
	const parsers, batchers, depth = 8, 4, 128
	lines, batches := make(chan int64, depth), make(chan []int64, batchers)
	var routes [batchers]chan int64
	for i := range routes {
		routes[i] = make(chan int64, depth)
	}
	start := time.Now()
	go func() {
		produce(lines, 0, 1, n)
		close(lines)
	}()
	go func() {
		sumOver(parsers, func(int) int64 {
			for line := range lines {
				event := crunch(int(line), 20)
				routes[event%batchers] <- event
			}
			return 0
		})
		for _, route := range routes {
			close(route)
		}
	}()
	go func() {
		sumOver(batchers, func(i int) int64 {
			batchEvents(routes[i], batches)
			return 0
		})
		close(batches)
	}()
	var sum int64
	for batch := range batches {
		for _, event := range batch {
			sum += event
		}
	}
	return nsPer(time.Since(start), n, sum)
}

func batchEvents(in <-chan int64, out chan<- []int64) {
	const size = 100
	ticker := time.NewTicker(time.Millisecond)
	defer ticker.Stop()
	for open := true; open; {
		batch := make([]int64, 0, size)
		for due := false; open && !due && len(batch) < size; {
			var event int64
			select {
			case event, open = <-in:
				if open {
					batch = append(batch, event)
				}
			case <-ticker.C:
				due = len(batch) > 0
			}
		}
		out <- batch
	}
}

// actors has 500 actors pass 2,000 letters on, n times each. An actor never
// blocks on a full mailbox: it selects among receiving, sending and quitting.
func actors(n int) result {
	const count, letters = 500, 2_000
	type letter struct {
		id, hops, to int
		next         *letter
	}
	var mailboxes [count]chan *letter
	for i := range mailboxes {
		mailboxes[i] = make(chan *letter, 2)
	}
	quit := make(chan struct{})
	var travelling sync.WaitGroup
	start := time.Now()
	travelling.Add(letters)
	go func() {
		for id := range letters {
			mailboxes[id%count] <- &letter{id: id}
		}
		travelling.Wait()
		close(quit)
	}()
	total := sumOver(count, func(self int) (sum int64) {
		var first, last *letter // waiting to be sent
		for {
			var out chan *letter
			var rest *letter
			if first != nil {
				out, rest = mailboxes[first.to], first.next
			}
			select {
			case l := <-mailboxes[self]:
				sum += int64(self)
				if l.hops++; l.hops == n {
					travelling.Done()
					continue
				}
				l.to, l.next = (self+1+pick(l.id*n+l.hops, count-1))%count, nil
				if first == nil {
					first = l
				} else {
					last.next = l
				}
				last = l
			case out <- first:
				first = rest
			case <-quit:
				return sum
			}
		}
	})
	return nsPer(time.Since(start), letters*n, total)
}

const recordSize = 32

type appendRequest struct {
	value  int64
	offset chan int64
}

// journal has 128 writers append n records each to one file by group commit,
// without fsync. A writer waits for its offset, and reads every 16th record back.
func journal(n int) result {
	const writers, verifyEvery = 128, 16
	file := must(os.CreateTemp("/tmp", "journal")) // where the twin's tmpfile() is
	defer file.Close()
	check(os.Remove(file.Name()))
	requests := make(chan appendRequest, writers)
	defer close(requests)
	start := time.Now()
	go commit(file, requests)
	total := sumOver(writers, func(writer int) (sum int64) {
		placed := make(chan int64, 1)
		record := make([]byte, recordSize)
		for i := range n {
			requests <- appendRequest{int64(writer*n + i), placed}
			if offset := <-placed; i%verifyEvery == 0 {
				must(file.ReadAt(record, offset))
				sum += int64(binary.LittleEndian.Uint64(record))
			}
		}
		return sum
	})
	return nsPer(time.Since(start), writers*n, total)
}

// commit writes the requests that are waiting, up to 64, with one call.
func commit(file *os.File, requests <-chan appendRequest) {
	const most = 64
	group := make([]appendRequest, 0, most)
	records := make([]byte, most*recordSize)
	var end int64
	for first := range requests {
		group = append(group[:0], first)
	drain:
		for len(group) < most {
			select {
			case r := <-requests:
				group = append(group, r)
			default:
				break drain
			}
		}
		for i, r := range group {
			binary.LittleEndian.PutUint64(records[i*recordSize:], uint64(r.value))
		}
		must(file.WriteAt(records[:len(group)*recordSize], end))
		for _, r := range group {
			r.offset <- end
			end += recordSize
		}
	}
}

// dial has 32 clients make n connections each to a Unix socket, for one request
// and its answer. The server starts a goroutine for each; all reads have deadlines.
func dial(n int) result {
	const clients, size = 32, 128
	address := &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@gmpd-bench-%d", os.Getpid())}
	ln := must(net.ListenUnix("unix", address))
	receive := func(c net.Conn, message []byte) int64 {
		check(c.SetReadDeadline(time.Now().Add(time.Minute)))
		must(io.ReadFull(c, message))
		return int64(binary.LittleEndian.Uint64(message))
	}
	send := func(c net.Conn, message []byte, value int64) {
		binary.LittleEndian.PutUint64(message, uint64(value))
		must(c.Write(message))
	}
	start := time.Now()
	go func() {
		for range clients * n {
			c := must(ln.Accept())
			go func() {
				defer c.Close()
				message := make([]byte, size)
				send(c, message, crunch(int(receive(c, message)), 20))
			}()
		}
		ln.Close()
	}()
	total := sumOver(clients, func(int) (sum int64) {
		message := make([]byte, size)
		for i := range int64(n) {
			c := must(net.DialUnix("unix", nil, address))
			send(c, message, i)
			sum += receive(c, message)
			c.Close()
		}
		return sum
	})
	return nsPer(time.Since(start), clients*n, total)
}
