package socket

import (
	"testing"
	"time"
)

func TestOnlyASteadySlowStreamGetsLongPauses(t *testing.T) {
	t.Parallel()
	const buffer, little, short, long = 5 << 20, 100 << 10, 1 << 20, 3 << 19
	for name, interruption := range map[string]int{"a silence": 0, "a fast burst": 1 << 20} {
		p := pauses{kernelBuffer: buffer, longest: time.Second}
		for range 2 {
			for i := 1; i < calmPauses; i++ {
				if got := p.next(little); got != short {
					t.Fatalf("pause %d after %s is %s", i, name, got)
				}
			}
			if got := p.next(little); got != long {
				t.Fatalf("a calm stream pauses for %s", got)
			} else if got := p.next(interruption); got != short {
				t.Fatalf("%s is followed by a pause of %s", name, got)
			}
		}
	}
	small := pauses{kernelBuffer: 416 << 10, longest: time.Second}
	for range 2 * calmPauses {
		if got := small.next(100); got != 0 {
			t.Fatalf("a port with the kernel's default buffer pauses for %s", got)
		}
	}
}

func TestARestingListenerIsBackBeforeABurstCanFillTheBuffer(t *testing.T) {
	t.Parallel()
	const bytesPerSecond, withOverhead = 10e9 / 8, 2
	for _, p := range []pauses{{kernelBuffer: 5 << 20, longest: time.Second}, {kernelBuffer: 32 << 20, longest: 10 * time.Millisecond}, {kernelBuffer: 32 << 20, longest: time.Millisecond}} {
		if unread := p.longestUnread(); unread <= p.whenCalm() || unread.Seconds()*bytesPerSecond*withOverhead > float64(p.kernelBuffer-p.calmBytes())+1 {
			t.Errorf("%+v pauses for %s, and may go unread for %s", p, p.whenCalm(), unread)
		}
	}
}
