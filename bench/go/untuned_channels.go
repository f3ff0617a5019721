//go:build linux

// Untuned workloads on channels. Tune nothing on these.

package main

import (
	"sync"
	"time"
)

type keyValue struct{ key, value int64 }

// scanTable yields n rows in the order of their keys.
func scanTable(table, n int, out chan<- keyValue) {
	var key int64
	for i := range n {
		key += int64(1 + pick(table*n+i, 512))
		out <- keyValue{key, int64(table)}
	}
}

// mergeRows keeps the newer row where both have a key.
func mergeRows(older, newer <-chan keyValue, out chan<- keyValue) {
	a, moreA := <-older
	b, moreB := <-newer
	for moreA || moreB {
		if moreA && (!moreB || a.key < b.key) {
			out <- a
			a, moreA = <-older
			continue
		}
		if moreA && a.key == b.key {
			a, moreA = <-older
		}
		out <- b
		b, moreB = <-newer
	}
}

func sortedRows(first, tables, n int) <-chan keyValue {
	out := make(chan keyValue, 16)
	go func() {
		defer close(out)
		if half := tables / 2; half > 0 {
			mergeRows(sortedRows(first, half, n), sortedRows(first+half, tables-half, n), out)
		} else {
			scanTable(first, n, out)
		}
	}()
	return out
}

// compact merges 48 sorted tables of n rows into one, as a storage engine does, through
// a binary tree of goroutines. The keys decide which input each of them waits for.
func compact(n int) result {
	const tables = 48
	var digest int64
	start := time.Now()
	for row := range sortedRows(0, tables, n) {
		digest = crunch(int(digest+row.key+row.value), 1)
	}
	return nsPer(time.Since(start), tables*n, digest)
}

type setting struct {
	mu       sync.Mutex
	value    int64
	changed  chan struct{} // closed and replaced with each value
	watchers int
	applied  sync.WaitGroup
}

func (s *setting) read() (int64, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.value, s.changed
}

// rollOut returns when every watcher has the value.
func (s *setting) rollOut(value int64) {
	s.applied.Add(s.watchers)
	s.mu.Lock()
	old := s.changed
	s.value, s.changed = value, make(chan struct{})
	s.mu.Unlock()
	close(old)
	s.applied.Wait()
}

type subscription struct {
	settings [3]*setting
	changed  [3]<-chan struct{}
}

func (s *subscription) follow(quit <-chan struct{}) (sum int64) {
	for {
		var which int
		select {
		case <-s.changed[0]:
			which = 0
		case <-s.changed[1]:
			which = 1
		case <-s.changed[2]:
			which = 2
		case <-quit:
			return sum
		}
		var value int64
		value, s.changed[which] = s.settings[which].read()
		sum += value
		s.settings[which].applied.Done()
	}
}

// watch has 300 services each select on three of 48 settings and on shutdown. Four operators make
// n changes each, announce one by closing a channel, and wait until its watchers have applied it.
func watch(n int) result {
	const operators, each = 4, 12
	var settings [operators * each]setting
	var services [300]subscription
	quit := make(chan struct{})
	start := time.Now()
	for i := range settings {
		settings[i].changed = make(chan struct{})
	}
	for i := range services {
		const third = len(settings) / 3
		for k := range 3 {
			s := &settings[k*third+pick(i*3+k, third)]
			s.watchers++
			services[i].settings[k], services[i].changed[k] = s, s.changed
		}
	}
	go func() {
		defer close(quit)
		sumOver(operators, func(operator int) int64 {
			for id := operator * n; id < (operator+1)*n; id++ {
				settings[operator*each+pick(id, each)].rollOut(crunch(id, 20))
			}
			return 0
		})
	}()
	total := sumOver(len(services), func(i int) int64 { return services[i].follow(quit) })
	return nsPer(time.Since(start), operators*n, total)
}
