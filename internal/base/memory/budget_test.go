package memory

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// ask reserves in the background, and returns once the turn is granted or waits.
func ask(ctx context.Context, b *Budget, use Use, bytes int64) (granted func() *Hold) {
	var hold atomic.Pointer[Hold]
	go func() {
		got, _ := b.Reserve(ctx, use, bytes)
		hold.Store(got)
	}()
	synctest.Wait()
	return func() *Hold {
		synctest.Wait()
		return hold.Load()
	}
}

func TestTurnsAreGrantedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(DefaultLimit)
		first := ask(t.Context(), b, Posts, b.LargestTurn(Posts)-1000)
		large, small := ask(t.Context(), b, Posts, 1<<20), ask(t.Context(), b, Posts, 10)
		if large() != nil || small() != nil || b.Account(Posts).Waiting != 2 {
			t.Fatal("a small turn overtook a large one, which could so wait for ever")
		}
		if first().Release(); large() == nil || small() == nil {
			t.Fatal("the turns still wait")
		}
	})
}

func TestNoUseStarvesAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(DefaultLimit)
		for range 50 {
			ask(t.Context(), b, Reads, b.Step())
		}
		for _, use := range []Use{Posts, Tiering, Publishing} {
			if ask(t.Context(), b, use, b.Step()/2)() == nil {
				t.Errorf("%s wait behind reads", use)
			}
		}
	})
}

func TestAWaiterThatGivesUpFreesThoseBehindIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(DefaultLimit)
		ask(t.Context(), b, Posts, b.LargestTurn(Posts)-1000)
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, ErrBusy)
		defer cancel()
		var refusal error
		go func() { _, refusal = b.Reserve(ctx, Posts, 1<<20) }()
		synctest.Wait()
		small := ask(t.Context(), b, Posts, 10)
		if time.Sleep(2 * time.Second); small() == nil || !errors.Is(refusal, ErrBusy) {
			t.Fatalf("the refusal is %v, and the next turn %v", refusal, small())
		}
	})
}

func TestLastingHoldsLeaveRoomForWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(DefaultLimit)
		b.Lasting(Digitizers).Resize(DefaultLimit.ForFeeds())
		for b.Lasting(Feeds).Borrow(1 << 20) {
			continue
		}
		claimed := 0
		for b.Lasting(Connections).Claim(1 << 20) {
			claimed++
		}
		if third := int(b.shared() / 3 >> 20); claimed < third-1 || claimed < 20 {
			t.Errorf("buffers left only %d MiB for connections", claimed)
		}
		var held int64
		for _, use := range []Use{Posts, Reads, Tiering} {
			if ask(t.Context(), b, use, b.Step())() == nil {
				t.Errorf("%s have no room", use)
			}
		}
		for _, use := range Uses {
			held += b.Account(use).Bytes
		}
		if held > b.Capacity() {
			t.Errorf("%d bytes of %d are held", held, b.Capacity())
		}
	})
}

func TestTheLargestTurnIsGrantedWhenItIsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(DefaultLimit)
		b.Lasting(State).Resize(50 << 20)
		if hold := ask(t.Context(), b, Posts, 1<<40)(); hold.Size() != b.LargestTurn(Posts) {
			t.Fatalf("it got %d bytes", hold.Size())
		}
	})
}

func TestTurnsNeverExceedTheCapacity(t *testing.T) {
	b := New(LeastLimit)
	var held atomic.Int64
	var workers sync.WaitGroup
	for worker := range 40 {
		workers.Go(func() {
			for range 200 {
				hold, _ := b.Reserve(t.Context(), []Use{Posts, Reads, Tiering, Publishing}[worker%4], rand.Int64N(40<<20))
				hold.Borrow(hold.Size() + 1<<20)
				if now := held.Add(hold.Size()); now > b.Capacity() {
					t.Errorf("%d bytes of %d are held", now, b.Capacity())
				}
				time.Sleep(time.Microsecond)
				held.Add(-hold.Size())
				hold.Release()
			}
		})
	}
	workers.Wait()
}

func TestLeastForIsTheLeast(t *testing.T) {
	for _, feeds := range []int64{50 << 20, 1 << 30, 77_777_777} {
		if limit := LeastFor(feeds); limit.ForFeeds() < feeds || (limit-1<<20).ForFeeds() >= feeds {
			t.Errorf("%d bytes of feeds are said to need %d", feeds, limit)
		}
	}
}

func TestBorrowedMemoryIsRecalledWhileAClaimFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(DefaultLimit)
		borrower, claimer := b.Lasting(Feeds), b.Lasting(Connections)
		if !borrower.Borrow(b.shared()/2) || borrower.Recalled() {
			t.Fatal("an idle budget does not lend")
		}
		if claimer.Claim(b.shared()*3/4) || !borrower.Recalled() {
			t.Fatal("the borrower keeps what another needs")
		}
		if borrower.Release(); borrower.Borrow(b.shared() / 2) {
			t.Fatal("the borrower took it again before the other could ask")
		}
		if time.Sleep(2 * time.Second); !borrower.Borrow(b.shared()/2) || borrower.Recalled() {
			t.Fatal("a claim that was given up still holds borrowers off")
		}
	})
}

func TestTurnsThatMayLastHoldUpNoOtherUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(LeastLimit)
		for range 50 {
			ask(t.Context(), b, Publishing, 8<<20)
			ask(t.Context(), b, Feeds, 4<<20)
		}
		if b.Contended() || ask(t.Context(), b, Posts, b.LargestTurn(Posts))() == nil {
			t.Error("a post waits for publishers or feeds, which wait for Kafka")
		}
	})
}

func TestAPublishersTurnNeverWaitsForAnotherUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(LeastLimit)
		for range 3 {
			ask(t.Context(), b, Posts, b.LargestTurn(Posts))
			ask(t.Context(), b, Feeds, 4<<20)
		}
		if ask(t.Context(), b, Publishing, 1<<30)() == nil {
			t.Error("the publisher waits for those who may wait for it to make room in the spool")
		}
	})
}

func TestAReportDoesNotHoldUpTheLargeReadThatItWaitsFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(DefaultLimit)
		report, second := ask(t.Context(), b, Reports, b.Step()), ask(t.Context(), b, Reports, b.LargestTurn(Reports))
		read := ask(t.Context(), b, Reads, b.LargestTurn(Reads))
		if report() == nil || second() != nil || read() == nil {
			t.Fatal("the read waits, or the second report does not")
		}
	})
}
