package sheet

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/topology"
)

func topicIn(unit string) *topology.Topic {
	return &topology.Topic{Name: "m.d.s", Class: topology.Measurement, Schema: topology.Schema{
		Key: "channel", Fields: []topology.Field{{Name: "value", Type: topology.Float64, Unit: unit}},
	}}
}

func date(text string) *int64 {
	parsed, _ := time.Parse(time.DateOnly, text)
	return new(parsed.UnixNano())
}

func TestCountsFromAnEpoch(t *testing.T) {
	// What is recent moves on, so these count to the start of today.
	today := time.Now().UTC().Truncate(dayLength)
	want := "a " + today.Format("2006-01-02T15:04:05") + " 1"
	file := func(counts ...any) (text string) {
		for _, count := range counts {
			text += fmt.Sprintln(count, 1)
		}
		return "time a\n" + text
	}
	labview, serial := today.Unix()-*date("1904-01-01")/1e9, (today.Unix()-*date("1899-12-30")/1e9)/86400
	posted := Options{Posted: true, Channels: []string{"*"}}
	checkCSV(t, scope, map[string]fileCase{
		"seconds":                 {file(today.Unix()), Options{}, "error: --time-unit s if it is " + today.Format(time.DateOnly)},
		"microseconds":            {file(today.UnixMicro()), Options{}, "error: --time-unit us if"},
		"posted milliseconds":     {file(today.UnixMilli()), posted, "error: as milliseconds"},
		"a later row in seconds":  {file(today.UnixNano(), today.Unix()), Options{}, "error: row 3: the time"},
		"the same, from 1970":     {file(today.UnixNano(), today.Unix()), Options{Start: date("1970-01-01")}, "error: as seconds"},
		"a posted uptime":         {file(5), posted, "a 1970-01-01T00:00:00.000000005 1"},
		"a declared uptime":       {file(1_700_000_000), Options{Posted: true, Channels: []string{"*"}, TimeUnit: "ns"}, "a 1970-01-01T00:00:01.7 1"},
		"the wrong unit":          {file(today.Unix()), Options{TimeUnit: "ms"}, "error: unknown start"},
		"LabVIEW's":               {file(labview), Options{}, "error: --time-unit s --start 1904-01-01T00:00:00Z"},
		"LabVIEW's, from 1970":    {file(labview), Options{TimeUnit: "s"}, "error: --start 1904-01-01T00:00:00Z"},
		"LabVIEW's, as advised":   {file(labview), Options{TimeUnit: "s", Start: date("1904-01-01")}, want},
		"EPICS's, from 1970":      {file(today.Unix() - *date("1990-01-01")/1e9), Options{TimeUnit: "s"}, "error: --start 1990-01-01T00:00:00Z"},
		"a serial with a start":   {file(fmt.Sprint(serial, ".0")), Options{Start: noon}, "error: --time-unit d --start 1899-12-30T00:00:00Z"},
		"a serial, as advised":    {file(serial), Options{TimeUnit: "d", Start: date("1899-12-30")}, want},
		"a serial in a zone":      {file(fmt.Sprint(serial, ".25")), Options{TimeUnit: "d", Start: date("1899-12-30"), Zone: "+06:00"}, want},
		"an old serial":           {file("30000.5"), Options{Start: date("1899-12-30")}, "error: --time-unit"},
		"old data":                {file(631152000), Options{TimeUnit: "s"}, "error: year 1990"},
		"old data, said to be so": {file(631152000), Options{TimeUnit: "s", Start: date("1970-01-01")}, "a 1990-01-01T00:00:00 1"},
		"a start too many":        {file(today.Unix()), Options{TimeUnit: "s", Start: noon}, "error: leave that out"},
		"nanoseconds in a shot":   {file(5), Options{TimeUnit: "ns", Trigger: noon}, "a " + at + ".000000005 1"},
		"faster than a GHz":       {file("0.0", "2.0e-10"), Options{Start: noon}, "error: less than a nanosecond"},
		"the noise of floats":     {"time,k,value\n0.3,a,1\n0.30000000000000004,b,1\n", Options{Start: noon}, "a " + at + ".3 1 | b " + at + ".3 1"},
	})
}

func TestTimesInSeveralColumns(t *testing.T) {
	utc, start, one := Options{Zone: "UTC"}, Options{Start: noon}, "a "+at+" 1"
	checkCSV(t, scope, map[string]fileCase{
		"in another language":      {"Nr;Datum;Uhrzeit;a\n1;01.03.2025;12:00:00;1\n", Options{Zone: "UTC", Ignore: []string{"Nr"}}, one},
		"the time of day first":    {"Heure,Jour,a\n12:00,2025-03-01,1\n", utc, one},
		"a date with a midnight":   {"Date,Time,a\n2025-03-01 00:00:00,12:00:00,1\n", utc, one},
		"both named by flags":      {"d,c,a\n2025-03-01,12:00:00,1\n", Options{Zone: "UTC", Columns: []string{"d=time", "c=time"}}, one},
		"an hour":                  {"Date,Hour,a\n2025-03-01,12,1\n", utc, one},
		"an hour's extremes":       {"Date,Hour,min,max\n2025-03-01,12,1,2\n", utc, "min " + at + " 1 | max " + at + " 2"},
		"milliseconds":             {"Date,Time,Millis,a\n2025-03-01,12:00:00,250,1\n", utc, "a " + at + ".25 1"},
		"an uptime beside a clock": {"Date,Time,Millis,a\n2025-03-01,12:00:00,81250,1\n", utc, "error: --ignore 'Millis'"},
		"nanoseconds of a count":   {"time,nsec,a\n1,5,1\n", Options{Start: noon, TimeUnit: "s"}, "a 2025-03-01T12:00:01.000000005 1"},
		"six parts":                {"year,month,day,hour,min,sec,a\n2025,3,1,12,0,0.5,1\n", utc, "a " + at + ".5 1"},
		"six parts and a rate":     {"year,month,day,hour,min,sec,a\n2025,3,1,12,0,0,1\n", Options{Start: noon, Rate: 1}, "error: leave out --start and --rate"},
		"foreign parts":            {"Tag,Monat,Jahr,a\n1,3,2025,1\n", Options{Start: noon, Rate: 1}, `error: "Jahr" seems to be a part`},
		"foreign parts, named":     {"Tag,Monat,Jahr,Std,a\n1,3,2025,12,1\n", Options{Zone: "UTC", Columns: []string{"Tag=day", "Monat=month", "Jahr=year", "Std=hour"}}, one},
		"half a date":              {"Jahr,a\n2025,1\n", Options{Zone: "UTC", Columns: []string{"Jahr=year"}}, "error: year, month and day"},
		"a foreign hour":           {"Datum,Stunde,a\n2025-03-01,12,1\n2025-03-01,13,0.5\n", utc, "error: --column 'Stunde=PART'"},
		"a derived hour":           {"time,hour,a\n" + at + "Z,12,1\n", Options{}, `error: "hour" seems to be a part`},
		"seconds of the day":       {"Date,Time,a\n2025-03-01,43200,1\n", Options{Zone: "UTC", Columns: []string{"Time=second"}}, one},
		"a fraction of the day":    {"Date,Time,a\n2025-03-01,0.5,1\n", Options{Zone: "UTC", TimeUnit: "d"}, one},
		"a spreadsheet's day 0":    {"Date,Time,a\n2025-03-01 00:00:00,1899-12-30 12:00:00,1\n", utc, one},
		"only digits":              {"Date,Time,a\n20250301,120000,1\n", utc, one},
		"hours and minutes in one": {"Date,HHMM,a\n2025-03-01,1200,1\n", utc, one},
		"the half of the day":      {"Date,Time,AM/PM,a\n2025-03-01,01:00,PM,1\n", Options{Zone: "+01:00"}, one},
		"a zone in the heading":    {"\"Date Time, GMT-05:00\",a\n2025-03-01 7:00 a.m.,1\n", Options{}, one},
		"a zone in a column":       {"time,UTC offset,a\n2025-03-01 13:00,1,1\n", utc, "error: the times' zone"},
		"a fraction of a second":   {"time,Frac,a\n" + at + "Z,0.25,1\n" + at + "Z,0.5,1\n", Options{}, `error: "Frac" seems to be a part`},
		"upstream":                 {"time,US\n" + at + "Z,1\n", Options{}, "US " + at + " 1"},
		"numbered rows":            {"Unnamed: 0,time,a\n0," + at + "Z,1\n", Options{}, "error: --ignore 'Unnamed: 0'"},
		"an unknown unit":          {"Zeit in Minuten,a\n0.5,1\n", Options{Start: noon, Columns: []string{"1=time"}}, `error: is in "Minuten"`},
		"no date":                  {"Time,a\n12:00:00,1\n", utc, "error: no column has their date"},
		"T beside a date":          {"Datum,T\n" + at + "Z,1\n", Options{}, "T " + at + " 1"},
		"the end of a day":         {"time,a\n2025-02-28 24:00,1\n", utc, "a 2025-03-01T00:00:00 1"},
		"past the end of a day":    {"time,a\n2025-02-28 24:01,1\n", utc, "error: no such time of day"},
		"a leap second":            {"time,a\n2016-12-31T23:59:60Z,1\n", utc, "error: leap second"},
		"times for each channel":   {"X,a,X,b\n0.0,1,0.25,2\n0.5,3,,\n", start, one + " | a " + at + ".5 3 | b " + at + ".25 2"},
		"the same from pandas":     {"t,a,t.1,b\n0.0,1,0.25,2\n", start, one + " | b " + at + ".25 2"},
		"the same by other names":  {"Time a,a,Time b,b\n0.0,1,0.25,2\n", Options{Start: noon, Columns: []string{"1=time"}}, "error: --column 'Time b=time'"},
		"the same, as advised":     {"Time a,a,Time b,b\n0.0,1,0.25,2\n", Options{Start: noon, Columns: []string{"1=time", "Time b=time"}}, one + " | b " + at + ".25 2"},
		"a time twice":             {"Time (s),Time (ms),a\n0.5,500,1\n", start, "error: both be the time"},
		"an elapsed time as well":  {"time,Elapsed,a\n" + at + "Z,0,1\n", Options{}, "error: --ignore 'Elapsed'"},
		"temperatures beside t":    {"t,t1\n0.0,1\n", start, "t1 " + at + " 1"},
	})
}

func TestAStartAndAStepAboveTheRows(t *testing.T) {
	numbered := "X,a,Start,Increment,\nSequence,Volt,-2.0e-03,1.0e-03,\n2,1,\n3,2,\n"
	listed := "Samples\t2\t2\nX0\t%s\t%[1]s\nDelta_X\t0.5\t0.5\nX_Value\ta\tb\tComment\n\t1\t2\n\t3\t4\n"
	checkCSV(t, scope, map[string]fileCase{
		"no rate":        {numbered, Options{Start: noon}, "error: --rate 1000"},
		"its rate":       {numbered, Options{Start: noon, Rate: 1000}, "a " + at + " 1 | a " + at + ".001 2"},
		"another rate":   {numbered, Options{Start: noon, Rate: 10}, "error: --rate 1000"},
		"both overruled": {numbered, Options{Start: noon, Rate: 10, Ignore: []string{"Start", "Increment"}}, "a " + at + ".2 1 | a " + at + ".3 2"},
		"in a preamble":  {fmt.Sprintf(listed, "0.25"), Options{Start: noon, Rate: 2}, "a " + at + ".25 1 | a " + at + ".75 3 | b " + at + ".25 2 | b " + at + ".75 4"},
		"no step":        {"t0 = 5\na\n1\n", Options{Start: noon, Rate: 2}, "error: --ignore 't0'"},
		"ignored":        {"t0 = 5\na\n1\n", Options{Start: noon, Rate: 2, Ignore: []string{"t0"}}, "a " + at + " 1"},
	})
}

func TestTheHourThatComesTwice(t *testing.T) {
	clock := regexp.MustCompile(`\d\d:\d\d`)
	for local, want := range map[string]string{
		"01:30 02:00 02:30 02:00 02:30 03:00": "23:30 00:00 00:30 01:00 01:30 02:00",
		"03:00 02:30 02:00 02:30 02:00 01:30": "02:00 01:30 01:00 00:30 00:00 23:30",
		"01:00 02:00 02:00 03:00":             "23:00 00:00 01:00 02:00",
		"02:59 02:59 02:00":                   "00:59 00:59 01:00",
		"01:40 02:20 02:00 02:40":             "23:40 00:20 01:00 01:40",
		"01:30 02:30 03:30":                   "",
		"01:59 02:00":                         "",
		"02:09 02:11 02:10":                   "",
		"02:50 02:00 02:50 02:00":             "",
		"02:10 02:50 02:10 01:50":             "",
	} {
		// Two series take turns, and each goes through the hour by itself.
		text := "time,k,value\n" + clock.ReplaceAllString(local, "2025-10-26 $0,a,1\n2025-10-26 $0,b,1\n")
		o := &Options{Topic: scope, Zone: "Europe/Prague"}
		g, err := CSV(strings.NewReader(text), o)
		got := samplesOf(g, err, o)
		if want == "" {
			checkSamples(t, got, "error: the hour that comes twice")
		} else {
			checkSamples(t, strings.Join(clock.FindAllString(got, -1), " "), clock.ReplaceAllString(want, "$0 $0"))
		}
	}
}

func TestUnitsInHeadings(t *testing.T) {
	for _, each := range []struct{ declared, headings, want string }{
		{"V", "Voltage/mV|U / mV|U in mV|U_mV|U mV|U-mV|U [mV]|U (mV) raw|mV|U_mV_avg|U in millivolts|U {mV}|U (mV rms)|CH1mV|batteryMillivolts|U<mV>|U（mV）|Напряжение (мВ)", "=0.001'"},
		{"A", "Ip_kA|Ip (kAmps)|Ip in kiloamperes|Ip (kA, filtered)", "--scale"},
		{"A", "ip_ka|IP_KA|IP_MA|ipMa|Ip (ka)|Ip (x1000 A)|Ip (1e3 A)|Ip (10 A)", "=FACTOR'"},
		{"kA", "Ip_A|Ip/A|Ip in A", "=0.001'"},
		{"mbar", "p_Pa|p (Pa)", "=0.01'"},
		{"degC", "T_K|temp_f|TempF|Temp°F|T (oF)|T (°F)|T deg F|T_degF|BP_kPa_Avg|RH %|RH (%)|U (V)|Temperature in Kelvin", "no factor converts"},
		{"m^-3", "ne (1e19 m^-3)|ne/cm^-3|ne [cm-3]", "--scale"},
		{"L/min", "Flow (m3/h)|Flow in gpm|Flow / L/s", "--scale"},
	} {
		for heading := range strings.SplitSeq(each.headings, "|") {
			checkCSV(t, topicIn(each.declared), map[string]fileCase{heading: {"time;" + heading + "\n" + at + "Z;1\n", Options{}, "error: " + each.want}})
		}
	}
	for declared, headings := range map[string]string{
		"V":    "Probe (inlet)|Probe A|U_V|U in V|V_loop|Pre amp|Bus bar|dB/dt|A/D|Loop (2)|Loop [north]|Valve|Channel 1|T_min|Gate (in/out)|CH1 (T1)",
		"kA":   "Ip_kA|ip_ka|A|PF1|Coil (A side)|CoilA|PF1A",
		"degC": "T_C|T_degC|T °C|Tile|Second probe|T1|K_1|Day tank|Soil 10 cm|Temp of water|TempC",
	} {
		for heading := range strings.SplitSeq(headings, "|") {
			checkCSV(t, topicIn(declared), map[string]fileCase{heading: {"time;" + heading + "\n" + at + "Z;1\n", Options{}, heading + " " + at + " 1"}})
		}
	}
	checkCSV(t, topicIn("degC"), map[string]fileCase{
		"lettered probes":    {"time,P (A),P (B),Q E,Q F\n0.0,1,2,3,4\n", Options{Start: noon}, fmt.Sprintf("P (A) %s 1 | P (B) %[1]s 2 | Q E %[1]s 3 | Q F %[1]s 4", at)},
		"text and a unit":    {"time,Probe (inlet) [°C]\n0.0,1\n", Options{Start: noon}, "Probe (inlet) " + at + " 1"},
		"the field's own":    {"time,channel,value (furlongs)\n0.0,a,1\n", Options{Start: noon}, `error: is in "furlongs"`},
		"in a later row":     {"time,a\n,Avg\n,K\n0.0,1\n", Options{Start: noon}, `error: is in "K"`},
		"in a preamble":      {"Y_Unit_Label,K\nX,a\n0.0,1\n", Options{Start: noon}, `error: is in "K"`},
		"said to be no unit": {"time,TC_K\n0.0,1\n", Options{Start: noon, Scales: []string{"TC_K=1"}}, "TC_K " + at + " 1"},
	})
	for heading := range strings.SplitSeq("Time_ms|t/ms|time in ms|timeMs|TIME_MS|Time (msec)|Zeit/ms|elapsed_millis|t [milliseconds]", "|") {
		checkCSV(t, scope, map[string]fileCase{
			heading:            {heading + ",a\n0.5,1\n", Options{Start: noon}, "a " + at + ".0005 1"},
			heading + " named": {heading + ",a\n0.5,1\n", Options{Start: noon, Columns: []string{"1=time"}}, "a " + at + ".0005 1"},
		})
	}
}

func TestHeadersAndCells(t *testing.T) {
	start, one := Options{Start: noon}, "a "+at+" 1"
	checkCSV(t, scope, map[string]fileCase{
		"a blank first heading": {",a,b\nSecond,Volt,Volt\n0.0,1,2, \n", start, one + " | b " + at + " 2"},
		"columns that swap":     {"time,a,b\ns,V,V\n0.0,1,2\nb,time,a\nV,s,V\n4,0.5,3\n", start, one + " | a " + at + ".5 3 | b " + at + " 2 | b " + at + ".5 4"},
		"a long table's too":    {"time,k,value\n0.0,a,1\ntime,value,k\n0.5,2,7\n", start, one + " | 7 " + at + ".5 2"},
		"comments":              {"time,a,Comment\n0.0,1,fine\n0.5,2,\n", start, "error: --ignore 'Comment'"},
		"a misspelt key":        {"time,kk,valeu\n0.0,a,1\n", start, "error: no readings"},
		"missing by value":      {"time;a\n0,0;1\n0,5;-9,999e3\n", Options{Start: noon, Missing: []string{"-9999"}}, one},
		"Fortran's exponents":   {"time,a\n5.0D-01,1.5d+00\n", start, "a " + at + ".5 1.5"},
		"signs set apart":       {"time,a,b\n0.0,+  1.000,-  0.25\n", start, one + " | b " + at + " -0.25"},
		"UTF-16 with no mark":   {"t\x00,\x00a\x00\n\x00", start, "error: utf-16le"},
	})
	influx := "#datatype,string,long\n,result,table,_start,_time,_value,_field,_measurement,k\n,,0,2025-01-01T00:00:00Z," + at + "Z,1,v,m,a\n"
	checkCSV(t, probes, map[string]fileCase{
		"a row for each field": {influx + "\n" + strings.Replace(influx, "1,v", "[2],g", 1), Options{}, one + " | [2] a " + at},
		"an unknown field":     {strings.Replace(influx, ",v,", ",w,", 1), Options{}, `error: has no field "w"`},
		"two measurements":     {influx + strings.Replace(influx, ",m,", ",n,", 1), Options{}, `error: has "m" and "n"`},
	})
}

func TestWhatSkippingBadRowsLeaves(t *testing.T) {
	for text, want := range map[string]string{
		"time,a\n0.0,1\n\x00\x00\x000.5,2\n1.0,3\n":                    "2 rows, and 1 skipped",
		"time,a\n0.0,1\n0.5,ERR\n1.0,3\nMean,Deviation\n":              "2 rows, and 2 skipped",
		"time,a,b\n0.0,1,2\ntime,a,c\n0.5,3,4\n":                       "line 3 is a header",
		"time,a,b\n0.0,1,2\nZeit,x,y\n0.5,3,4\n":                       "line 3 is a header",
		"time,a (V)\n0.0,1\ntime,a (mV)\n0.5,3\n":                      "line 3 is a header",
		"time,a\ns,V\n0.0,1\ntime,a\ns,mV\n0.5,3\n":                    "line 5 is a header",
		"# time,a\n0.0,1\n# time,a\n0.5,1\n#VALUE!,2\n":                "2 rows, and 1 skipped",
		"# time a\n0.0 1\n# time was reset\n0.5 1\n# time b\n1.0 2\n":  "line 5 is a header",
		"time,a\n0.0,1\n1e-10,2\n":                                     "less than a nanosecond",
		"time,a,Note\n" + strings.Repeat("0.0,1,\n", 6000) + "1.0,1,x": "--ignore 'Note'",
	} {
		o, skipped := &Options{Topic: scope, Start: noon}, 0
		g, err := CSV(strings.NewReader(text), o)
		testenv.Must(t, err)
		r, err := NewReader(g, o)
		testenv.Must(t, err)
		for r.Refuse = func(*Row, error) error { skipped++; return nil }; err == nil; {
			_, err = r.Next()
		}
		if got := fmt.Sprintf("%v: %d rows, and %d skipped", err, r.Rows, skipped); !strings.Contains(got, want) {
			t.Errorf("%.60q: got %s, want %s", text, got, want)
		}
	}
}
