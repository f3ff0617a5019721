//go:build linux

// Untuned workloads that act when input pauses. Tune nothing on these.

package main

import (
	"sync"
	"sync/atomic"
	"time"
)

const longestBurst = 8

type revision struct{ number, digest int64 }

// debounce saves once no edit has come for a millisecond.
func debounce(edits <-chan int64, saved chan<- revision) {
	defer close(saved)
	var current revision
	quiet := time.NewTimer(time.Millisecond)
	quiet.Stop()
	for {
		select {
		case edit, open := <-edits:
			if !open {
				return
			}
			current = revision{current.number + 1, crunch(int(current.digest+edit), 5)}
			quiet.Reset(time.Millisecond)
		case <-quiet.C:
			saved <- current
		}
	}
}

// autosave has 4,000 authors type n bursts of up to eight edits. Each document has a goroutine
// that puts off saving with every edit, and its author waits for the save after each burst.
func autosave(n int) result {
	const authors = 4_000
	start := time.Now()
	total := sumOver(authors, func(author int) (sum int64) {
		edits, saved := make(chan int64, longestBurst), make(chan revision, longestBurst)
		go debounce(edits, saved)
		var typed int64
		var last revision
		for id := author * n; id < (author+1)*n; id++ {
			for range 1 + pick(id, longestBurst) {
				edits <- int64(id)
				typed++
			}
			for last.number < typed {
				last = <-saved
			}
			sum += last.digest
		}
		close(edits)
		<-saved
		return sum
	})
	return nsPer(time.Since(start), authors*n, total)
}

type order struct {
	sum     atomic.Int64
	pending sync.WaitGroup
}

type orderItem struct {
	order *order
	id    int
}

type elasticPool struct {
	items   chan orderItem
	slots   chan struct{}
	workers sync.WaitGroup
}

// submit prefers an idle worker to a new one.
func (p *elasticPool) submit(item orderItem) {
	select {
	case p.items <- item:
		return
	default:
	}
	select {
	case p.items <- item:
	case p.slots <- struct{}{}:
		p.workers.Go(func() {
			p.work(item)
			<-p.slots
		})
	}
}

func (p *elasticPool) work(item orderItem) {
	idle := time.NewTimer(time.Millisecond)
	defer idle.Stop()
	for open := true; open; {
		if pick(item.id, 4) == 0 {
			item.order.sum.Add(fetch(item.id))
		} else {
			item.order.sum.Add(crunch(item.id, 40))
		}
		item.order.pending.Done()
		idle.Reset(time.Millisecond)
		select {
		case item, open = <-p.items:
		case <-idle.C:
			return
		}
	}
}

// elastic has 6 clients place n orders of 1 to 200 items, and wait for each. The items go to a pool
// that grows on demand to 128 workers, which retire after an idle millisecond. One in four calls a service.
func elastic(n int) result {
	const clients, largest = 6, 200
	pool := elasticPool{items: make(chan orderItem), slots: make(chan struct{}, 128)}
	start := time.Now()
	total := sumOver(clients, func(client int) int64 {
		var o order
		for id := client * n; id < (client+1)*n; id++ {
			size := 1 + pick(id, largest)
			o.pending.Add(size)
			for i := range size {
				pool.submit(orderItem{&o, id*largest + i})
			}
			o.pending.Wait()
		}
		return o.sum.Load()
	})
	close(pool.items)
	pool.workers.Wait()
	return nsPer(time.Since(start), clients*n, total)
}
