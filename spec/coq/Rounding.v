(* IEEE 754 arithmetic, as Flocq defines it, obeys the rounding model (R11 to R13).
   Exponents have no upper bound here: where an overflow is possible, the band promises nothing. *)
From Coq Require Import Reals List Lra Lia Psatz.
From Flocq Require Import Core Relative Mult_error.
From Rmsproof Require Import Generated.
Import ListNotations.
Open Scope R_scope.

Theorem formats_are_the_standard_ones :
  map (fun f => (precision f, log_subnormal f)) formats = [(53, -1074); (24, -149); (11, -24);
    (8, -133)]%Z.
Proof. reflexivity. Qed.

Section Format.
  Variables (f : format) (ties : Z -> bool).
  Hypothesis known : In f formats.

  Let exponent := FLT_exp (log_subnormal f) (precision f).
  Let float := generic_format radix2 exponent.
  Let nearest := round radix2 exponent (Znearest ties).
  Let u := bpow radix2 (log_u f).
  Let tiny := bpow radix2 (log_tiny f).

  Lemma parameters :
    (8 <= precision f /\ log_u f = - precision f /\ log_tiny f =
      log_subnormal f + precision f - 1 /\
     2 * log_tiny f <= log_subnormal f)%Z.
  Proof. destruct known as [<-|[<-|[<-|[<-|[]]]]]; simpl; lia. Qed.

  Local Instance positive_precision : Prec_gt_0 (precision f).
  Proof. pose proof parameters. unfold Prec_gt_0. lia. Qed.
  Local Instance valid : Valid_exp exponent := FLT_exp_valid _ _.

  Lemma small : 0 < u <= 1 / 256 /\ 0 < tiny.
  Proof.
    repeat split; try apply bpow_gt_0. replace (1 / 256) with (bpow radix2 (-8)) by (simpl; lra).
    apply bpow_le. pose proof parameters. lia.
  Qed.

  Lemma two_u : bpow radix2 (1 - precision f) = 2 * u.
  Proof. unfold u, Z.sub. destruct parameters as (_ & -> & _). now rewrite bpow_plus. Qed.

  Lemma tiny_is : tiny = bpow radix2 (log_subnormal f + precision f - 1).
  Proof. unfold tiny. now destruct parameters as (_ & _ & -> & _). Qed.

  Lemma tiny_and_one : float tiny /\ float 1.
  Proof.
    pose proof parameters. change 1 with (bpow radix2 0).
    split; apply generic_format_FLT_bpow; try exact positive_precision; lia.
  Qed.

  (* ---- Counting roundings *)

  Definition within n exact z := Rabs (z - exact) <= gamma n u * Rabs exact.

  Lemma gamma_range n : 0 <= n <= 16 -> 0 <= n * u <= 1 / 16 /\ n * u + (n * u) ^ 2 <= gamma n u.
  Proof.
    intro. pose proof small. assert (0 <= n * u <= 1 / 16) by nra. split; [assumption|].
    unfold gamma. apply Rmult_le_reg_r with (1 - n * u); [lra|]. field_simplify; [|lra].
    pose proof (pow_le (n * u) 3). lra.
  Qed.

  Lemma within_bound n e x z : 0 <= n <= 16 -> e <= n * u + (n * u) ^ 2 ->
    Rabs (z - x) <= e * Rabs x -> within n x z.
  Proof. intros [_ ?]%gamma_range ? ?. unfold within. pose proof (Rabs_pos x). nra. Qed.

  Lemma within_exact n x : 0 <= n <= 16 -> within n x x.
  Proof. intro. pose proof small. apply within_bound with 0; [lra|nra|].
  rewrite Rminus_diag_eq, Rabs_R0; lra. Qed.

  Lemma within_scaled k n x z x' z' : within n x z -> x' = k * x -> z' = k * z -> within n x' z'.
  Proof.
    unfold within. intros ? -> ->. rewrite <- Rmult_minus_distr_l, !Rabs_mult.
    pose proof (Rabs_pos k). nra.
  Qed.

  Theorem roundings_add m n total x y z :
    within m x y -> within n y z -> 0 <= m -> 0 <= n -> m + n <= total <= 16 -> within total x z.
  Proof.
    unfold within. intros first second ? ? ?. pose proof small.
    destruct (gamma_range m), (gamma_range n), (gamma_range total); try lra.
    assert (compound : (1 + gamma m u) * (1 + gamma n u) <= 1 + gamma total u).
    { replace (1 + gamma total u) with (/ (1 - total * u)) by (unfold gamma; field; lra).
      replace (_ * _) with (/ ((1 - m * u) * (1 - n * u))) by (unfold gamma; field; lra).
      apply Rinv_le; [lra|]. assert (0 <= (m * u) * (n * u)) by (apply Rmult_le_pos; lra). nra. }
    pose proof (Rabs_triang (z - y) (y - x)) as path.
    replace (z - y + (y - x)) with (z - x) in path by ring.
    pose proof (Rabs_triang_inv y x). pose proof (Rabs_pos x). pose proof (pow2_ge_0 (n * u)).
    assert (gamma n u * Rabs y <= gamma n u * ((1 + gamma m u) * Rabs x))
      by (apply Rmult_le_compat_l; lra).
    apply Rmult_le_compat_r with (r := Rabs x) in compound; lra.
  Qed.

  (* k·z is still within `total` roundings of k·x when it is rounded to z'. *)
  Lemma then_times k m n total x z x' z' : within m x z -> within n (k * z) z' -> x' = k * x ->
    0 <= m -> 0 <= n -> m + n <= total <= 16 -> within total x' z'.
  Proof. intros ? ? ->. apply roundings_add with (k * z);
    [now apply (within_scaled k m x z)|assumption]. Qed.

  Lemma within_factor n x z : 0 <= n <= 16 -> within n x z -> exists k, within n 1 k /\ z = k * x.
  Proof.
    intros ? near. destruct (Req_dec x 0) as [->|].
    - exists 1. split; [now apply within_exact|]. unfold within in near.
      rewrite Rabs_R0, Rmult_0_r in near. apply Rabs_le_inv in near. lra.
    - exists (z / x). split; [apply (within_scaled (/ x) n x z); [assumption|..]|]; now field.
  Qed.

  (* ---- One operation, whose exact result is x *)

  (* It is correctly rounded, or it is subnormal and flushed to zero. *)
  Definition result x z := z = nearest x \/ (Rabs x < tiny /\ z = 0).
  Definition normal x := x = 0 \/ tiny <= Rabs x.
  Definition no_underflow x z := normal x /\ z = nearest x.

  Lemma closest x y : float y -> Rabs (nearest x - x) <= Rabs (y - x).
  Proof. apply (round_N_pt radix2 exponent ties x). Qed.

  Lemma relative x : normal x -> Rabs (nearest x - x) <= u * Rabs x.
  Proof.
    intros [->|large].
    - unfold nearest. rewrite round_0, Rminus_0_r, Rabs_R0 by auto with typeclass_instances. lra.
    - replace u with (/ 2 * bpow radix2 (- precision f + 1)) by (rewrite Z.add_comm;
        fold (1 - precision f)%Z; rewrite two_u; lra).
      apply relative_error_N_FLT; [exact positive_precision|now rewrite <- tiny_is].
  Qed.

  Lemma one_rounding x z : no_underflow x z -> within 1 x z.
  Proof. intros [? ->]. apply within_bound with u; [lra|nra|now apply relative]. Qed.

  Lemma result_cases x z : result x z ->
    no_underflow x z \/ (0 < Rabs x < tiny /\ Rabs (z - x) <= Rabs x).
  Proof.
    intro got. pose proof (closest x 0 (generic_format_0 _ _)) as zero.
    assert (lost : Rabs (0 - x) = Rabs x) by now rewrite Rminus_0_l, Rabs_Ropp.
    destruct (Req_dec x 0) as [->|?%Rabs_pos_lt].
    - left. split; [now left|]. destruct got as [|[_ ->]]; [assumption|].
      symmetry. apply round_0; auto with typeclass_instances.
    - destruct (Rle_or_lt tiny (Rabs x)), got as [->|[? ->]]; try (right; lra).
      left. split; [now right|reflexivity].
  Qed.

  Lemma result_nonnegative x z : result x z -> 0 <= x -> 0 <= z.
  Proof.
    intros [->|[_ ->]] ?; [|lra].
    apply round_ge_generic; auto using generic_format_0 with typeclass_instances.
  Qed.

  Lemma result_at_most top x z : result x z -> float top -> 0 <= x <= top -> z <= top.
  Proof. intros [->|[_ ->]] ? [? ?]; [|lra]. apply round_le_generic; auto with typeclass_instances.
  Qed.

  (* The model: y is held as it is, unless it is subnormal. No sign is changed. *)
  Definition stored y z :=
    (z = y \/ 0 < Rabs y < tiny /\ Rabs (z - y) <= tiny) /\ (0 <= y -> 0 <= z).

  Lemma stored_cases x z : result x z -> (no_underflow x z /\ stored z z) \/ stored x z.
  Proof.
    intro got. destruct (result_cases x z got); [left|right]; unfold stored; [tauto|].
    split; [right; lra|now apply result_nonnegative].
  Qed.

  Theorem single_operation x z : result x z -> exists y, Rabs (y - x) <= u * Rabs x /\ stored y z.
  Proof.
    intros [[[? ->] ?]|?]%stored_cases; [exists (nearest x); auto using relative|exists x].
    rewrite Rminus_diag_eq, Rabs_R0 by reflexivity. pose proof small. pose proof (Rabs_pos x).
    split; [nra|assumption].
  Qed.

  Theorem addition p held z : float held -> result (p + held) z ->
    exists y, Rabs (y - (p + held)) <= Rmin (u * Rabs (p + held)) (Rabs p) /\ stored y z.
  Proof.
    intros ? [[[? ->] ?]|?]%stored_cases; eexists; (split; [|eassumption]); apply Rmin_glb.
    - now apply relative.
    - rewrite <- (Rabs_Ropp p). replace (- p) with (held - (p + held)) by ring. now apply closest.
    - rewrite Rminus_diag_eq, Rabs_R0 by reflexivity. pose proof small.
      pose proof (Rabs_pos (p + held)). nra.
    - rewrite Rminus_diag_eq, Rabs_R0 by reflexivity. apply Rabs_pos.
  Qed.

  (* A setting that is held in a wider format is no further off than in this one. *)
  Theorem wider_setting wide choice v :
    Valid_exp wide -> (forall y, float y -> generic_format radix2 wide y) ->
    Rabs (round radix2 wide (Znearest choice) v - v) <= Rabs (nearest v - v).
  Proof.
    intros ? contains. apply (round_N_pt radix2 wide choice v), contains, generic_format_round;
      auto with typeclass_instances.
  Qed.

  (* ---- Roots and quotients, which may be 2 ulp from the correctly rounded result *)

  Definition approximate x z :=
    tiny <= Rabs x /\ float z /\ Rabs (z - nearest x) <= 2 * ulp radix2 exponent (nearest x).

  Lemma approximate_roundings_suffice x z : approximate x z -> within approximate_roundings x z.
  Proof.
    intros (large & _ & near). pose proof small. pose proof (relative x (or_intror large)).
    assert (spacing : ulp radix2 exponent (nearest x) <= Rabs (nearest x) * (2 * u)).
    { rewrite <- two_u. apply ulp_FLT_le. rewrite <- tiny_is.
      apply abs_round_ge_generic; auto with typeclass_instances. apply tiny_and_one. }
    unfold approximate_roundings. apply within_bound with (5 * u + 4 * u ^ 2); [lra|nra|].
    pose proof (Rabs_triang (z - nearest x) (nearest x - x)) as path.
    replace (z - nearest x + (nearest x - x)) with (z - x) in path by ring.
    pose proof (Rabs_triang_inv (nearest x) x). nra.
  Qed.

  (* The root of a positive float is never subnormal. *)
  Theorem root v z : float v -> 0 < v -> float z ->
    Rabs (z - nearest (sqrt v)) <= 2 * ulp radix2 exponent (nearest (sqrt v)) ->
    within approximate_roundings (sqrt v) z.
  Proof.
    intros. apply approximate_roundings_suffice. repeat split; try assumption.
    rewrite Rabs_pos_eq by apply sqrt_pos. unfold tiny. rewrite <- sqrt_bpow. apply sqrt_le_1_alt.
    apply Rle_trans with (bpow radix2 (log_subnormal f)); [apply bpow_le, parameters|].
    apply generic_format_ge_bpow with exponent; try assumption. intro. apply Z.le_max_r.
  Qed.

  (* A factor costs one rounding, or none if it is a power of two. *)
  Definition costs p n := float p /\ (n = 1 \/ n = 0 /\ exists e, Rabs p = bpow radix2 e).

  Lemma product p n v z : costs p n -> float v -> no_underflow (p * v) z ->
    within n (p * v) z /\ float z.
  Proof.
    intros [_ cost] ? got. split; [|destruct got as [_ ->]; apply generic_format_round;
      auto with typeclass_instances].
    destruct cost as [->|[-> [e power]]]; [now apply one_rounding|]. destruct got as [range ->].
    unfold nearest. rewrite round_generic; auto with typeclass_instances; [apply within_exact;
      lra|].
    destruct range as [->|]; [apply generic_format_0|].
    apply generic_format_FLT_FLX; [now rewrite <- tiny_is|]. apply generic_format_abs_inv.
    rewrite Rabs_mult, power, Rmult_comm. apply mult_bpow_exact_FLX, generic_format_abs.
    now apply generic_format_FLX_FLT with (log_subnormal f).
  Qed.

  (* With no underflow: (p·q)/d, (p/d)·q or (1/d)·p·q. Swapping p and q gives the other orders. *)
  Theorem quotient p m q n d a b z : costs p m -> costs q n ->
    no_underflow (p * q) a /\ approximate (/ d * a) z \/
    approximate (p / d) a /\ no_underflow (q * a) z \/
    approximate (/ d) a /\ no_underflow (p * a) b /\ no_underflow (q * b) z ->
    within (approximate_roundings + m + n) (p * q / d) z.
  Proof.
    intros P Q order. pose proof approximate_roundings_suffice as divide.
    assert (0 <= m <= 1 /\ 0 <= n <= 1 /\ 0 <= approximate_roundings <= 14).
    { unfold approximate_roundings. destruct P as [_ [|[]]], Q as [_ [|[]]]; lra. }
    destruct order as [[A Z]|[[A Z]|(A & B & Z)]].
    - apply (product p m) in A as [A _]; [|assumption|apply Q].
      apply (then_times _ _ _ _ _ _ _ _ A (divide _ _ Z)); lra.
    - apply (product q n) in Z as [Z _]; [|assumption|apply A].
      apply (then_times _ _ _ _ _ _ _ _ (divide _ _ A) Z); lra.
    - apply (product p m) in B as [B ?]; [|assumption|apply A].
      apply (product q n) in Z as [Z _]; try assumption.
      apply (then_times q (approximate_roundings + m) n _ (p * / d) b); try assumption; try lra.
      apply (then_times _ _ _ _ _ _ _ _ (divide _ _ A) B); lra.
  Qed.

  (* ---- The accumulator's update *)

  (* The model: each term carries its roundings, and their sum may lose a few times tiny. *)
  Definition update terms z := exists rounded,
    Forall2 (within sum_roundings) terms rounded /\
    Rabs (z - fold_right Rplus 0 rounded) <= sum_flushes * tiny.

  Definition nearly n x z := exists y, within n x y /\ Rabs (z - y) <= tiny.

  Lemma exactly n x z : within n x z -> nearly n x z.
  Proof. exists z. rewrite Rminus_diag_eq, Rabs_R0 by reflexivity. pose proof small.
  split; [assumption|lra]. Qed.

  Lemma rounded_term n x y z : 0 <= n <= 3 -> within n x y -> result y z -> nearly 4 x z.
  Proof.
    intros ? near [?%one_rounding|?]%result_cases.
    - apply exactly, (roundings_add n 1 4 x y); try assumption; lra.
    - exists y. split; [|lra]. apply (roundings_add n 0 4 x y y near); try apply within_exact; lra.
  Qed.

  Lemma last_addition x1 x2 a b z :
    nearly 4 x1 a -> nearly 4 x2 b -> result (a + b) z -> update [x1; x2] z.
  Proof.
    intros (y1 & ? & ?%Rabs_le_inv) (y2 & ? & ?%Rabs_le_inv) got. pose proof small.
    assert (exists k, within 1 1 k /\ (z = k * (a + b) \/ k = 1 /\ Rabs (z - (a + b)) <= tiny))
      as (k & K & last).
    { destruct (result_cases _ _ got) as [near%one_rounding|].
      - apply within_factor in near as (k & ? & ?); [exists k; tauto|lra].
      - exists 1. split; [apply within_exact|right]; lra. }
    assert (scaled : forall x y, within 4 x y -> within sum_roundings x (y * k)).
    { intros x y near. unfold sum_roundings.
      apply (roundings_add 4 1 _ x y _ near); try lra. apply (within_scaled y 1 1 k _ _ K); ring. }
    exists [y1 * k; y2 * k]. split; [auto|]. unfold sum_flushes. simpl. apply Rabs_le.
    destruct last as [->|[-> ?%Rabs_le_inv]]; [|lra].
    assert (gamma 1 u <= 1 / 2) by (unfold gamma; apply Rmult_le_reg_r with (1 - 1 * u);
      [|field_simplify]; lra).
    unfold within in K. rewrite Rabs_R1 in K. apply Rabs_le_inv in K.
    assert (1 / 2 <= k <= 3 / 2) by lra. clear K. split; nra.
  Qed.

  (* G + g², with any underflow. *)
  Theorem adagrad_update eps lr g x past square z : 0 <= past ->
    result (g * g) square -> result (past + square) z ->
      update (adagrad_terms eps lr g x past) z /\ 0 <= z.
  Proof.
    intros ? S Z. split.
    - apply (last_addition _ _ past square); [apply exactly, within_exact; lra| |assumption].
      apply (rounded_term 0 _ (g * g)); [|apply within_exact|assumption]; lra.
    - apply result_nonnegative in S; [|nra]. apply result_nonnegative in Z; lra.
  Qed.

  (* ρ·r + (1−ρ)·g² as it is written, with any underflow but that of 1 − ρ. *)
  Theorem rmsprop_update rho eps lr g x past gain square old new z : 0 <= past -> 0 <= rho <= 1 ->
    no_underflow (1 - rho) gain -> result (g * g) square ->
    result (rho * past) old -> result (gain * square) new -> result (old + new) z ->
    update (rmsprop_terms rho eps lr g x past) z /\ 0 <= z.
  Proof.
    intros ? ? C S Old New Z. destruct tiny_and_one as [Tiny One].
    pose proof (Rle_0_sqr g : 0 <= g * g).
    assert (C' : result (1 - rho) gain) by (left; apply C). apply one_rounding in C.
    assert (0 <= gain <= 1) by (split;
      [apply (result_nonnegative _ _ C')|apply (result_at_most 1 _ _ C' One)]; lra).
    assert (0 <= square) by now apply (result_nonnegative _ _ S).
    assert (0 <= old) by (apply (result_nonnegative _ _ Old); nra).
    assert (0 <= new) by (apply (result_nonnegative _ _ New); nra).
    split; [|apply (result_nonnegative _ _ Z); lra].
    apply (last_addition _ _ old new); [| |assumption].
    { apply (rounded_term 0 _ (rho * past)); [|apply within_exact|assumption]; lra. }
    destruct (result_cases _ _ S) as [near%one_rounding|[[_ lost] _]].
    - apply (rounded_term 2 _ (gain * square)); [lra| |assumption].
      apply (then_times (g * g) 1 1 2 _ _ _ _ C); try lra.
      apply (within_scaled gain _ _ _ _ _ near); ring.
    - rewrite Rabs_pos_eq in lost by assumption.
      assert (square <= tiny) by (apply (result_at_most _ _ _ S Tiny); lra).
      assert (new <= tiny) by (apply (result_at_most _ _ _ New Tiny); nra).
      exists ((1 - rho) * (g * g)). split; [apply within_exact; lra|apply Rabs_le; nra].
  Qed.

  (* r + (1−ρ)·(g² − r) for ρ ≥ ½, with no underflow. This is the form that needs all five roundings. *)
  Theorem rmsprop_interpolation rho eps lr g x past gain square gap move z : 1 / 2 <= rho <= 1 ->
    no_underflow (1 - rho) gain -> no_underflow (g * g) square ->
      no_underflow (square - past) gap ->
    no_underflow (gain * gap) move -> no_underflow (past + move) z ->
    update (rmsprop_terms rho eps lr g x past) z.
  Proof.
    intro. assert (factor : forall x z, no_underflow x z -> exists k, within 1 1 k /\ z = k * x).
    { intros ? ? ?%one_rounding. apply within_factor; [lra|assumption]. }
    assert (times : forall m n x y k, within m x y -> within 1 1 k -> 0 <= m -> m + 1 <= n <= 16 ->
      within n x (y * k)).
    { intros m n x0 y k near K ? ?. apply (roundings_add m 1 n x0 y _ near); try lra.
      apply (within_scaled y 1 1 k _ _ K); ring. }
    intros (a & A & ->)%factor (s & S & ->)%factor (b & B & ->)%factor (c & C & ->)%factor (d & D & ->)%factor.
    assert (K : within 3 1 (a * b * c)) by (apply (times 2); [apply (times 1)|..]; try assumption;
      lra).
    exists [past * (rho - (1 - rho) * (a * b * c - 1)) * d;
      (1 - rho) * (g * g) * (a * b * c) * s * d].
    unfold sum_roundings, sum_flushes. split; [repeat apply Forall2_cons; [| |apply Forall2_nil]|].
    all: cycle 2.
    - replace (_ - fold_right _ _ _) with 0 by (simpl; ring). rewrite Rabs_R0. pose proof small.
      lra.
    - apply (times 3); try assumption; try lra.
      apply (within_scaled past 3 rho (rho - (1 - rho) * (a * b * c - 1))); try ring.
      unfold within in *. rewrite Rabs_R1 in K. apply Rabs_le_inv in K.
      rewrite (Rabs_pos_eq rho) by lra. apply Rabs_le. revert K.
      generalize (a * b * c), (gamma 3 u). split; nra.
    - apply (times 4); [apply (times 3)|..]; try assumption; try lra.
      apply (within_scaled ((1 - rho) * (g * g)) _ _ _ _ _ K); ring.
  Qed.
End Format.
