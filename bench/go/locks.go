//go:build linux

// Small programs whose goroutines share state.

package main

import (
	"log"
	"sync"
	"time"
)

type dbConn struct{ queries int64 }

type connWaiter struct {
	granted chan *dbConn
	next    *connWaiter
}

// connPool hands a returned connection to the longest waiter.
type connPool struct {
	mu          sync.Mutex
	idle        []*dbConn
	first, last *connWaiter
}

func (p *connPool) get() *dbConn {
	p.mu.Lock()
	if n := len(p.idle); n > 0 {
		c := p.idle[n-1]
		p.idle = p.idle[:n-1]
		p.mu.Unlock()
		return c
	}
	w := &connWaiter{granted: make(chan *dbConn, 1)}
	if p.first == nil {
		p.first = w
	} else {
		p.last.next = w
	}
	p.last = w
	p.mu.Unlock()

	timeout := time.NewTimer(time.Minute)
	defer timeout.Stop()
	select {
	case c := <-w.granted:
		return c
	case <-timeout.C:
		panic("no connection for a minute")
	}
}

func (p *connPool) put(c *dbConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.first; w != nil {
		p.first = w.next
		w.granted <- c
	} else {
		p.idle = append(p.idle, c)
	}
}

// dbpool has 100 handlers run n transactions each, of one to three queries, on a
// pool of 20 connections. Waiters queue in order, with a timeout.
func dbpool(n int) result {
	const handlers, size = 100, 20
	var conns [size]dbConn
	var pool connPool
	for i := range conns {
		pool.put(&conns[i])
	}
	start := time.Now()
	total := sumOver(handlers, func(handler int) (sum int64) {
		for i := range n {
			c := pool.get()
			for query := range 1 + pick(handler*n+i, 3) {
				sum += fetch(i + query)
				c.queries++
			}
			pool.put(c)
		}
		return sum
	})
	for _, c := range conns {
		total += c.queries
	}
	return nsPer(time.Since(start), handlers*n, total)
}

const bankAccounts = 512

type ledger struct {
	books    sync.RWMutex // shared by transfers, and taken whole by an audit
	accounts [bankAccounts]struct {
		mu      sync.Mutex
		balance int64
	}
}

func (l *ledger) transfer(id int) {
	from := pick(id, bankAccounts)
	to := (from + 1 + pick(id+1, bankAccounts-1)) % bankAccounts
	low, high := &l.accounts[min(from, to)].mu, &l.accounts[max(from, to)].mu
	l.books.RLock()
	low.Lock()
	high.Lock()
	amount := int64(id % 100)
	if id%32 == 0 {
		amount += fetch(id) % 100
	}
	l.accounts[from].balance -= amount
	l.accounts[to].balance += amount
	high.Unlock()
	low.Unlock()
	l.books.RUnlock()
}

// audit returns the sum of the balances, which is zero if the locks work.
func (l *ledger) audit() (sum int64) {
	l.books.Lock()
	defer l.books.Unlock()
	for i := range l.accounts {
		sum += l.accounts[i].balance
	}
	return sum
}

// bank has 32 tellers make n transfers each, locking two of 512 accounts. One transfer
// in 32 calls a service while it holds them, and an audit stops all after one in 5,000.
func bank(n int) result {
	const tellers, auditEvery = 32, 5_000
	var l ledger
	start := time.Now()
	total := sumOver(tellers, func(teller int) (sum int64) {
		for id := teller * n; id < (teller+1)*n; id++ {
			l.transfer(id)
			if pick(id, auditEvery) == 0 {
				sum += 1 + l.audit()
			}
		}
		return sum
	})
	for i := range l.accounts {
		total += l.accounts[i].balance * l.accounts[i].balance
	}
	return nsPer(time.Since(start), tellers*n, total)
}

type target struct {
	started sync.Once
	done    chan struct{}
	digest  int64
}

type buildGraph struct {
	targets [1_000]target
	jobs    chan struct{}
	seed    int
}

func (g *buildGraph) require(t int) {
	g.targets[t].started.Do(func() { go g.compile(t) })
}

func (g *buildGraph) compile(t int) {
	var room [3]int
	inputs := room[:min(t, len(room))]
	for i := range inputs {
		inputs[i] = pick(g.seed+t*len(room)+i, t)
		g.require(inputs[i])
	}
	key := int64(t)
	for _, input := range inputs {
		<-g.targets[input].done
		key += g.targets[input].digest
	}
	g.jobs <- struct{}{}
	g.targets[t].digest = fetch(int(key))
	<-g.jobs
	close(g.targets[t].done)
}

// build makes n graphs of 1,000 targets, eight jobs at a time. A target starts when first
// required, waits for three earlier ones, and closes a channel to say that it is done.
func build(n int) result {
	jobs := make(chan struct{}, 8)
	var sum int64
	var built int
	start := time.Now()
	for range n {
		g := &buildGraph{jobs: jobs, seed: built}
		for t := range g.targets {
			g.targets[t].done = make(chan struct{})
		}
		for t := len(g.targets) - 1; t >= 0; t-- {
			g.require(t)
		}
		for t := range g.targets {
			<-g.targets[t].done
			sum += g.targets[t].digest
		}
		built += len(g.targets)
	}
	return nsPer(time.Since(start), built, sum)
}

const raftFollowers = 4

type raftAck struct{ follower, length int }

type raftShard struct {
	mu        sync.Mutex
	advanced  sync.Cond
	entries   []int
	committed int
	state     int64

	proposed chan struct{}
	inboxes  [raftFollowers]chan int
	acks     chan raftAck
}

// offer drops v if c is full.
func offer[T any](c chan<- T, v T) {
	select {
	case c <- v:
	default:
	}
}

func (s *raftShard) propose(entry int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries = append(s.entries, entry)
	offer(s.proposed, struct{}{})
	for length := len(s.entries); s.committed < length; {
		s.advanced.Wait()
	}
}

func (s *raftShard) replicate() {
	s.mu.Lock()
	length := len(s.entries)
	s.mu.Unlock()
	for _, inbox := range s.inboxes {
		offer(inbox, length)
	}
}

func (s *raftShard) apply(length int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; s.committed < length; s.committed++ {
		s.state += crunch(s.entries[s.committed], 20)
	}
	s.advanced.Broadcast()
}

func (s *raftShard) lead() {
	heartbeat := time.NewTicker(5 * time.Millisecond)
	defer heartbeat.Stop()
	var matched [raftFollowers]int
	for {
		select {
		case _, open := <-s.proposed:
			if !open {
				for _, inbox := range s.inboxes {
					close(inbox)
				}
				return
			}
			s.replicate()
		case <-heartbeat.C:
			s.replicate()
		case ack := <-s.acks:
			matched[ack.follower] = ack.length
			votes := 0
			for _, length := range matched {
				if length >= ack.length {
					votes++
				}
			}
			if votes >= raftFollowers/2 && ack.length > s.committed {
				s.apply(ack.length)
			}
		}
	}
}

func (s *raftShard) follow(self int) {
	election := time.NewTimer(time.Minute)
	defer election.Stop()
	for {
		select {
		case length, open := <-s.inboxes[self]:
			if !open {
				return
			}
			election.Reset(time.Minute)
			offer(s.acks, raftAck{self, length})
		case <-election.C:
			log.Fatal("no leader for a minute")
		}
	}
}

// raft has 8 replicated logs, each with a leader, 4 followers and 6 clients. A client proposes
// n entries, waiting for a majority each time. Heartbeats make up for dropped messages.
func raft(n int) result {
	const shards, clients = 8, 6
	start := time.Now()
	total := sumOver(shards, func(int) int64 {
		s := &raftShard{
			entries:  make([]int, 0, clients*n),
			proposed: make(chan struct{}, 1),
			acks:     make(chan raftAck, 256),
		}
		s.advanced.L = &s.mu
		for i := range s.inboxes {
			s.inboxes[i] = make(chan int, 64)
		}
		var nodes sync.WaitGroup
		nodes.Go(func() {
			sumOver(raftFollowers, func(i int) int64 {
				s.follow(i)
				return 0
			})
		})
		nodes.Go(s.lead)
		sumOver(clients, func(client int) int64 {
			for i := range n {
				s.propose(client*n + i)
			}
			return 0
		})
		close(s.proposed)
		nodes.Wait()
		return s.state
	})
	return nsPer(time.Since(start), shards*clients*n, total)
}
