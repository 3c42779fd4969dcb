package topology

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/base/suggest"
)

// The conventions that an event's name can declare.
const (
	SubjectNaming       = "subject"
	ReverseDomainNaming = "reverse-domain"
	VersionedNaming     = "versioned"
	// NoNaming keeps a name that is older than the conventions.
	NoNaming = "none"
)

// DefaultPrefix starts reverse-domain names at a site that gives none.
const DefaultPrefix = "local.ingestd"

// Conventions is the settings that a site gives to the naming rules.
type Conventions struct {
	Prefix     string
	Deprecated []string
	// PastTense lists more words that count as being in the past tense.
	PastTense []string
	// Domains, unless it is empty, lists the allowed domains with their allowed entities. A domain without entities allows any.
	Domains map[string][]string
}

var (
	prohibited     = regexp.MustCompile(`[^a-zA-Z0-9._-]`)
	tenantPattern  = regexp.MustCompile(`^(tenant.*|t[-_]?[0-9]+|[0-9]+|[0-9a-f]{8}-[0-9a-f-]+)$`)
	versionPattern = regexp.MustCompile(`^v[0-9]+((alpha|beta)[0-9]*)?$`)
	prefixPattern  = regexp.MustCompile(`^[a-z0-9-]+(\.[a-z0-9-]+)*$`)
)

// Clean removes from an event's name the characters that Kafka prohibits.
func Clean(name string) string { return prohibited.ReplaceAllString(name, "") }

// ValidatePrefix checks the start of a site's reverse-domain names.
func ValidatePrefix(prefix string) error {
	const longest = 200 // which leaves room for ingestd's own events
	if !prefixPattern.MatchString(prefix) || len(prefix) > longest || strings.HasPrefix(prefix+".", deadLetterPrefix) {
		return errors.New("a prefix is a domain name backwards, in lower case, such as org.example")
	}
	return nil
}

// correction turns a name into one that passes, and collects the rules that the name broke.
type correction struct {
	*Conventions
	segments []string
	broken   []string
}

func (d *correction) replaceAll(rule string, segments ...string) {
	d.segments, d.broken = segments, append(d.broken, rule)
}

// replace corrects one segment, if it is not as it should be.
func (d *correction) replace(at int, with, rule string) {
	if d.segments[at] != with {
		d.segments[at], d.broken = with, append(d.broken, rule)
	}
}

// Check returns an error that lists the rules of a convention that a name breaks, and offers a name that passes.
// If none is declared, the name's form picks it.
func (c *Conventions) Check(declared, name string) error {
	naming, wayOut := declared, ""
	if declared == "" {
		naming, wayOut = c.namingOf(name), " To keep an old name, give it `naming: none`"
	}
	offer, broken := c.offer(naming, name)
	if c.deprecates(name) && naming != ReverseDomainNaming {
		return fmt.Errorf("%q has the prefix %q, which is deprecated; did you mean %q?", name, c.longestPrefix(strings.ToLower(name)), offer)
	} else if c.deprecates(name) {
		wayOut = ""
	}
	if len(broken) == 0 {
		return nil
	}
	return fmt.Errorf("%q breaks the %s convention: %s; did you mean %q?%s", name, naming, strings.Join(broken, ", and "), offer, wayOut)
}

// offer returns a name that passes, and the rules of the convention that the given one breaks.
func (c *Conventions) offer(naming, name string) (offer string, broken []string) {
	if offer, broken = c.corrected(naming, name); c.deprecates(offer) {
		offer, _ = c.corrected(naming, c.Prefix+offer[len(c.longestPrefix(strings.ToLower(offer))):])
	}
	return offer, broken
}

// longestPrefix returns that of the site's prefixes which a name has, or "".
func (c *Conventions) longestPrefix(name string) (found string) {
	for _, prefix := range append([]string{c.Prefix}, c.Deprecated...) {
		if strings.HasPrefix(name, prefix+".") && len(prefix) > len(found) {
			found = prefix
		}
	}
	return found
}

func (c *Conventions) deprecates(name string) bool {
	return slices.Contains(c.Deprecated, c.longestPrefix(strings.ToLower(name)))
}

// namingOf returns the convention that a name has the form of.
func (c *Conventions) namingOf(name string) string {
	name = strings.ToLower(name)
	switch segments := strings.Split(name, "."); {
	case c.longestPrefix(name) != "":
		return ReverseDomainNaming
	case versionPattern.MatchString(segments[len(segments)-1]):
		return VersionedNaming
	case segments[0] == "events":
		return SubjectNaming
	}
	return NoNaming
}

func (c *Conventions) corrected(naming, name string) (offer string, broken []string) {
	d := &correction{Conventions: c, segments: strings.Split(name, ".")}
	switch naming {
	case SubjectNaming:
		d.asSubject()
	case ReverseDomainNaming:
		d.asReverseDomain()
	case VersionedNaming:
		d.asVersioned()
	}
	return strings.Join(d.segments, "."), d.broken
}

func (d *correction) asSubject() {
	const root, domain, action, sub = "events", 1, 2, 3
	if first := strings.ToLower(d.segments[0]); first == root || first+"s" == root {
		d.replace(0, root, `it must start with "events"`)
	} else {
		d.replaceAll(`it must start with "events"`, append([]string{root}, d.segments...)...)
	}
	if count := len(d.segments); count <= action {
		d.replaceAll("it needs the form events.<domain>.<action>", root, "plant", d.segments[count-1])
	} else if count > sub+1 {
		d.replaceAll(fmt.Sprintf("it has %d segments, and may have four at most", count), append(d.segments[:sub:sub], strings.Join(d.segments[sub:], "_"))...)
	}
	d.requireListed(domain, "domains", slices.Sorted(maps.Keys(d.Domains)))
	d.requirePastTense(action, "action")
}

func (d *correction) asReverseDomain() {
	const domain, entity, event = 0, 1, 2
	if name := strings.Join(d.segments, "."); name != strings.ToLower(name) {
		d.replaceAll("it must be in lower case", strings.Split(strings.ToLower(name), ".")...)
	}
	d.dropPrefix()
	for len(d.segments) > event+1 && d.startsWithTenant() {
		d.replaceAll(fmt.Sprintf("%q is a tenant, which belongs in the event and not in its name", d.segments[0]), d.segments[1:]...)
	}
	if count := len(d.segments); count <= event {
		d.replaceAll("it needs the form <prefix>.<domain>.<entity>.<event>", append([]string{"plant", "device", "changed"}[:event+1-count], d.segments...)...)
	}
	if tenantPattern.MatchString(d.segments[domain]) && len(d.Domains) == 0 {
		d.replace(domain, "plant", fmt.Sprintf("%q is a tenant, not a domain", d.segments[domain]))
	}
	d.requireListed(domain, "domains", slices.Sorted(maps.Keys(d.Domains)))
	joined := cmp.Or(strings.NewReplacer("-", "", "_", "").Replace(d.segments[entity]), "device")
	d.replace(entity, joined, fmt.Sprintf("the entity %q may have no separator inside", d.segments[entity]))
	d.requireListed(entity, "entities of "+d.segments[domain], d.Domains[d.segments[domain]])
	d.requirePastTense(len(d.segments)-1, "event")
	d.segments = append([]string{d.Prefix}, d.segments...)
}

// dropPrefix leaves the segments from the domain on. The longest prefix that fits is the name's.
func (d *correction) dropPrefix() {
	name := strings.Join(d.segments, ".")
	found := d.longestPrefix(name)
	switch rest := strings.Split(strings.TrimPrefix(name, found+"."), "."); found {
	case d.Prefix:
		d.segments = rest
	case "":
		d.replaceAll(fmt.Sprintf("it must start with %q, which is events.prefix", d.Prefix), rest[max(len(rest)-3, 0):]...)
	default:
		d.replaceAll(fmt.Sprintf("the prefix %q is deprecated", found), rest...)
	}
}

// startsWithTenant goes by the site's domains if it lists them, and else by what tenants' ids look like.
func (d *correction) startsWithTenant() bool {
	_, firstIsDomain := d.Domains[d.segments[0]]
	_, secondIsDomain := d.Domains[d.segments[1]]
	return !firstIsDomain && (secondIsDomain || tenantPattern.MatchString(d.segments[0]))
}

func (d *correction) asVersioned() {
	const rule = "it must end in a version such as v1"
	if last := len(d.segments) - 1; versionPattern.MatchString(strings.ToLower(d.segments[last])) {
		d.replace(last, strings.ToLower(d.segments[last]), rule)
	} else {
		d.replaceAll(rule, append(d.segments, "v1")...)
	}
	if count := len(d.segments); count < 3 {
		d.replaceAll("it needs two or more segments before the version", append([]string{"device", "changed"}[:3-count], d.segments...)...)
	}
}

func (d *correction) requireListed(at int, what string, listed []string) {
	if given := d.segments[at]; len(listed) > 0 && !slices.Contains(listed, given) {
		d.replace(at, cmp.Or(suggest.Nearest(given, listed), listed[0]), fmt.Sprintf("%q is not among the %s under events.domains", given, what))
	}
}

func (d *correction) requirePastTense(at int, what string) {
	d.replace(at, inPastTense(d.segments[at], d.PastTense),
		fmt.Sprintf("the %s %q must be in the past tense (if it is, list it under events.past_tense)", what, d.segments[at]))
}
