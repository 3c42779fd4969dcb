package block

import (
	"strings"
	"testing"
)

func TestACountThatIsARecentDateInAnotherFormIsRefused(t *testing.T) {
	for count, form := range map[int64]string{
		202603040506: "digits", 20260304050607: "digits", 20260304050607123: "digits",
		639_081_975_670_000_000: "2026-03-04 as .NET", 134_170_743_670_000_000: "2026-03-04 as a Windows",
		20269904050607: "", 1_772_600_767_000_000_000: "", 500_000_000_000_000_000: "",
	} {
		if err := CheckBareCount(count); (err == nil) != (form == "") || err != nil && !strings.Contains(err.Error(), form) {
			t.Errorf("%d: got %v, want %q", count, err, form)
		}
	}
}
