package topology

import (
	"regexp"
	"slices"
	"strings"
)

// irregularVerbs has each verb's present, and then its past forms, the one to offer first.
var irregularVerbs = strings.Fields(`
	begin:begun:began bend:bent bind:bound bleed:bled blow:blown:blew break:broken:broke bring:brought broadcast:broadcast
	build:built burn:burned:burnt burst:burst buy:bought cast:cast catch:caught choose:chosen:chose come:came cost:cost
	cut:cut deal:dealt do:done:did draw:drawn:drew drive:driven:drove fall:fell:fallen feed:fed find:found fly:flown:flew
	forget:forgotten:forgot forbid:forbidden freeze:frozen:froze get:got:gotten give:given:gave go:gone:went grow:grown:grew
	hang:hung hear:heard hide:hidden:hid hit:hit hold:held keep:kept know:known:knew lay:laid lead:led leave:left lend:lent
	light:lit lose:lost make:made meet:met pay:paid put:put quit:quit read:read ride:ridden ring:rung:rang rise:risen:rose
	run:ran say:said see:seen:saw sell:sold send:sent set:set shake:shaken shed:shed shoot:shot show:shown shrink:shrunk
	shut:shut sink:sunk sleep:slept speed:sped spend:spent spin:spun split:split spread:spread stand:stood steal:stolen
	stick:stuck strike:struck sweep:swept swing:swung take:taken:took tear:torn tell:told throw:thrown:threw wake:woken:woke
	wear:worn win:won wind:wound withdraw:withdrawn:withdrew write:written:wrote
	agree:agreed disagree:disagreed free:freed guarantee:guaranteed
	commit:committed embed:embedded emit:emitted occur:occurred submit:submitted transfer:transferred transmit:transmitted`)

var (
	verbPrefixes = []string{"", "re", "un", "mis", "over", "under"}
	particles    = []string{"in", "out", "on", "off", "up", "down", "over", "back"}
	// These words end in "ed" but are not in the past tense. Neither is any word that ends in "eed".
	lookAlikes = []string{"embed", "hundred", "infrared", "naked", "sacred", "shred", "sled", "testbed"}

	wordPattern = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)
	oneSyllable = regexp.MustCompile(`^[^aeiou]*[aeiou][^aeiouwxy]$`)
	endsInY     = regexp.MustCompile(`[^aeiou]y$`)
)

// verbOf finds the verb in a segment such as xp_earned or timed_out: its last word, less any particle.
func verbOf(segment string) (from, to int) {
	words := wordPattern.FindAllStringIndex(segment, -1)
	if len(words) == 0 {
		return len(segment), len(segment)
	}
	last := words[len(words)-1]
	if len(words) > 1 && slices.Contains(particles, strings.ToLower(segment[last[0]:last[1]])) {
		last = words[len(words)-2]
	}
	return last[0], last[1]
}

// inPastTense returns a segment with its verb in the past tense. The site's own words are taken to be in it.
func inPastTense(segment string, siteWords []string) string {
	from, to := verbOf(segment)
	verb := strings.ToLower(segment[from:to])
	isSiteWord := func(word string) bool { return strings.EqualFold(word, verb) || strings.EqualFold(word, segment) }
	if past := pastOf(verb); past != verb && !slices.ContainsFunc(siteWords, isSiteWord) {
		return segment[:from] + past + segment[to:]
	}
	return segment
}

// pastOf returns the past form of a verb. A verb that is in the past tense already comes back unchanged.
func pastOf(verb string) string {
	for _, prefix := range verbPrefixes {
		stem, prefixed := strings.CutPrefix(verb, prefix)
		for _, entry := range irregularVerbs {
			if forms := strings.Split(entry, ":"); prefixed && slices.Contains(forms[1:], stem) {
				return verb
			} else if prefixed && forms[0] == stem {
				return prefix + forms[1]
			}
		}
	}
	switch {
	case verb == "":
		return "_happened"
	case len(verb) > 3 && strings.HasSuffix(verb, "ed") && !strings.HasSuffix(verb, "eed") && !slices.Contains(lookAlikes, verb):
		return verb
	case strings.HasSuffix(verb, "ee"), len(verb) < 3:
		return verb + "_happened"
	case len(verb) > 5 && strings.HasSuffix(verb, "ing") && !strings.HasSuffix(verb, "eing"):
		return strings.TrimSuffix(verb, "ing") + "ed"
	case strings.HasSuffix(verb, "e"):
		return verb + "d"
	case endsInY.MatchString(verb):
		return strings.TrimSuffix(verb, "y") + "ied"
	case oneSyllable.MatchString(verb):
		return verb + verb[len(verb)-1:] + "ed"
	}
	return verb + "ed"
}
