// What well-known calls do, by their dotted names.

/** Fails the test outright. */
export const FAILS =
  /^(t\.(Errorf?|Fatalf?|Fail|FailNow|(assert\.)?fail)|((pytest|assert|expect|Assert|Assertions)\.)?fail|panic|unreachable)$/;
/** Ends the test without failing it. */
export const SKIPS =
  /(^|\.)(skip|todo|Skipf?|SkipNow|skipTest|SkipTest|xfail|importorskip|pending|assume[A-Z]\w*|abort|_?exit|Exit|Goexit)$/;
/** Puts something in the place of real code. */
export const MOCKS =
  /(^|\.)(mock|doMock|unstable_mockModule|mockStatic|mockConstruction|spyOn|stub|stubGlobal|patch|setattr|setitem|defineProperty|doReturn|set_hook|addEqualityTesters|addTypeEqualityFunc)(\.|$)|^expect\.extend$|^sinon\.replace$/;
/** Bears on no result. */
export const NOISE =
  /^(console\.|t\.(Logf?|Helper|Parallel|diagnostic)$|fmt\.Print|System\.(out|err)\.|(e?print(ln)?|dbg)$|log(ger|ging)?\.)/;
/** Gives its arguments as a list. */
export const MAKES_LIST =
  /^((List|Stream|Set|Arguments)\.(of|arguments)|(Arrays\.)?asList|arguments|pytest\.param|Object\.freeze)$/;
/** Gives the list that it is called on. */
export const SAME_LIST = /^(iter|into_iter|stream|copied|cloned)$/;

/** Talks to the runner, or tidies up, and so tells the code under test nothing. */
export const HOUSEKEEPING =
  /^(t|vi|vitest|jest|pytest|warnings)\.(?!.*([sS]etenv|stubEnv))|(^|\.)(addCleanup|[sS]leep|setTimeout|Remove(All)?|rm(Sync|tree)?)$/;
